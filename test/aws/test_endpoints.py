"""How Regions and URLs are chosen. Nothing here is contacted."""

import botocore.loaders
import pytest
from aws_probe import Failure
from botocore.endpoint_provider import EndpointProvider

CONFIG = """
[default]
region = profile-1
endpoint_url = http://profile.test
services = local

[services local]
sts =
  endpoint_url = http://sts.test
dynamodb =
  endpoint_url = http://service.test
"""


def test_the_region_comes_from_the_first_place_that_has_one(start):
    variables = {"AWS_REGION": "first-1", "AWS_DEFAULT_REGION": "second-1"}
    assert start(CONFIG, **variables).open(region="given-1").region == "given-1"
    assert start(CONFIG, **variables).open(region="").region == "first-1"
    assert start(AWS_REGION="", AWS_DEFAULT_REGION="second-1").open(region="").region == "second-1"
    assert start().open(region="").region == "profile-1"


def test_a_missing_region_gets_advice(start):
    with pytest.raises(Failure, match=r"invalid: no AWS Region: .* set AWS_REGION"):
        start().open(region="")


@pytest.mark.parametrize("region", ["US East", "a.test/", "a\r\nb", "x" * 64])
def test_a_region_cannot_bend_the_host_name(start, region):
    with pytest.raises(Failure, match=r"invalid: .* is not an AWS Region"):
        start().open(region=region)


def test_the_endpoint_comes_from_the_first_place_that_has_one(start):
    both = {"AWS_ENDPOINT_URL_DYNAMODB": "http://own.test", "AWS_ENDPOINT_URL": "http://all.test"}
    assert start(CONFIG, **both).open(endpoint="http://given.test").endpoint == "http://given.test/"
    assert start(**both).open().endpoint == "http://own.test/"
    assert start(AWS_ENDPOINT_URL="http://all.test").open().endpoint == "http://all.test/"
    assert start().open().endpoint == "http://service.test/"
    assert start().open("dsql").endpoint == "http://profile.test/"
    ignoring = start(**both, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="True").open()
    assert ignoring.endpoint == "https://dynamodb.us-east-1.amazonaws.com/"


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://a.test", "http://", "http://me:hush@a.test", "http://a/?hush"]
)
def test_a_bad_endpoint_is_named_but_not_quoted(start, url):
    with pytest.raises(Failure, match="invalid: AWS_ENDPOINT_URL must") as failure:
        start(AWS_ENDPOINT_URL=url).open()
    assert "hush" not in str(failure.value)


@pytest.mark.parametrize("service", ["dynamodb", "sts", "sso", "sso-oidc", "signin"])
def test_default_endpoints_are_botocores_in_every_partition(start, service):
    loader = botocore.loaders.create_loader()
    partitions = loader.load_data("partitions")
    rules = EndpointProvider(loader.load_service_model(service, "endpoint-rule-set-1"), partitions)
    regions = [next(n for n in p["regions"] if "global" not in n) for p in partitions["partitions"]]
    for fips, dual_stack in [(False, False), (True, False), (False, True), (True, True)]:
        probe = start(AWS_USE_FIPS_ENDPOINT=fips, AWS_USE_DUALSTACK_ENDPOINT=dual_stack)
        for region in [*regions, "us-gov-west-1"]:
            expected = rules.resolve_endpoint(Region=region, UseFIPS=fips, UseDualStack=dual_stack)
            assert probe.open(service.replace("-", "_"), region).endpoint == expected.url + "/"


def test_the_platforms_addresses_are_the_defaults(start):
    probe = start(AWS_EC2_METADATA_DISABLED=None, AWS_CONTAINER_CREDENTIALS_RELATIVE_URI="/v2/x")
    assert probe.ask("urls") == ["http://169.254.170.2/v2/x", "http://169.254.169.254/"]
    probe = start(AWS_EC2_METADATA_DISABLED=None, AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE="IPv6")
    assert probe.ask("urls") == ["", "http://[fd00:ec2::254]/"]
    assert start(AWS_EC2_METADATA_DISABLED="TRUE").ask("urls") == ["", ""]


@pytest.mark.parametrize(
    "url", ["https://a.test/c", "http://127.0.0.2/c", "http://[::1]/c", "http://169.254.170.23/c"]
)
def test_a_container_endpoint_may_be_local_or_encrypted(start, url):
    assert start(AWS_CONTAINER_CREDENTIALS_FULL_URI=url).ask("urls")[0] == url


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("FULL", "http://a.test/c"),
        ("FULL", "http://127.0.0.1.a.test/c"),
        ("FULL", "http://127.0.0.1@a.test/c"),
        ("RELATIVE", ".a.test/c"),
    ],
)
def test_container_credentials_never_cross_a_network_in_the_clear(start, kind, url):
    variable = f"AWS_CONTAINER_CREDENTIALS_{kind}_URI"
    with pytest.raises(Failure, match=f"invalid: {variable} must"):
        start(**{variable: url}).ask("urls")
