"""dsql:// against a local stand-in: the token, TLS, and the SQL that DSQL itself would get."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from front import Front, make_certificate

ARN = "arn:aws:iam::123456789012:role/app"


@pytest.fixture
def front(postgres, tmp_path):
    certificate = make_certificate(tmp_path, "localhost")
    with Front(postgres, certificate) as server:
        server.url = (
            f"dsql://localhost:{server.server_address[1]}?hostaddr=127.0.0.1&region=eu-west-1"
            f"&schema={postgres.schema}&sslrootcert={certificate[0]}"
        )
        postgres.tally.env.update(
            TALLY_STORE=server.url,
            AWS_ACCESS_KEY_ID="AKID",
            AWS_SECRET_ACCESS_KEY="secret",
            AWS_SESSION_TOKEN="a/b+c=",
        )
        yield server
        server.shutdown()


def action_of(token):
    """Has botocore verify the token's signature, and gives its action."""
    url, signature = f"https://{token}".split("&X-Amz-Signature=")
    fields = dict(parse_qsl(urlsplit(url).query))
    assert urlsplit(url).netloc == "localhost"
    assert fields["X-Amz-Security-Token"] == "a/b+c="
    request = AWSRequest("GET", url)
    request.context["timestamp"] = fields["X-Amz-Date"]
    signer = SigV4QueryAuth(Credentials("AKID", "secret", "a/b+c="), "dsql", "eu-west-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signer.signature(text, request) == signature
    return fields["Action"]


def test_each_connection_has_tls_and_a_token_for_its_role(front, postgres, tally):
    for _ in range(2):
        postgres.migrate("--app-role", "mapped", "--iam-arn", ARN)
    assert postgres.sql("SELECT * FROM sys.iam_pg_role_mappings") == [f"{ARN}|mapped"]
    as_application = front.url.replace("//", "//mapped@", 1)
    assert tally("counter", "next", "n", "--store", as_application) == "1\n"
    actions = {(role, action_of(token)) for role, token in front.logins}
    assert actions == {("admin", "DbConnectAdmin"), ("mapped", "DbConnect")}
    assert front.names == ["localhost"] * len(front.logins)


def test_token_goes_to_no_server_that_cannot_prove_its_name(front, tally, tmp_path):
    stranger = make_certificate(tmp_path, "stranger")
    untrusted = f"{front.url}&sslrootcert={stranger[0]}"
    assert "certificate" in tally.fails(1, "init", "--store", untrusted)
    assert "certificate" in tally.fails(1, "init", "--store", front.url.split("&sslrootcert")[0])
    front.tls.load_cert_chain(*stranger)
    assert "does not match host name" in tally.fails(1, "init", "--store", untrusted)
    assert front.logins == []


def test_full_cluster_is_waited_for_and_denied_access_is_reported(front, tally):
    front.refusals += [("53400", "too many new connections"), ("53300", "too many connections")]
    tally("init")
    front.refusals += [("08006", "unable to accept connection, access denied")] * 3
    message = tally.fails(1, "counter", "next", "n")
    assert "access denied" in message
    assert "X-Amz" not in message
    assert len(front.refusals) == 1


@pytest.mark.parametrize("state", ["08006", "XX000", "28000"])
def test_cluster_that_is_waking_up_is_waited_for(front, tally, state):
    front.refusals += [(state, "waking up cluster, please retry later")] * 4
    tally("init")
    assert not front.refusals


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_certificates_are_found_at_run_time(front, tally, variable):
    url, roots = front.url.split("&sslrootcert=")
    tally.env.pop("AWS_CA_BUNDLE", None)
    tally.env[variable] = roots
    tally("init", "--store", url)
    assert front.logins


def test_ddl_whose_end_was_not_recorded_counts_as_done(front, postgres):
    postgres.migrate()
    postgres.write({"1.sql": "CREATE TABLE t (a INT PRIMARY KEY); INSERT INTO t VALUES (1)"})
    postgres.sql(
        "CREATE TABLE t (a INT PRIMARY KEY);"
        "INSERT INTO _migrations_progress VALUES ('1.sql', 0, 0, 1)"
    )
    postgres.migrate()
    assert postgres.sql("TABLE t") == ["1"]


@pytest.mark.parametrize("state", ["40001", "OC000", "OC001"])
def test_conflict_at_the_commit_is_retried(front, tally, state):
    tally("init")
    front.failures["COMMIT"] = state
    assert tally("counter", "next", "n") == "1\n"
    assert front.statements.count("COMMIT") == 2


def test_unavailable_server_is_retried_before_the_commit_and_unknown_at_it(front, tally):
    tally("init")
    front.failures = dict.fromkeys(["BEGIN ISOLATION LEVEL REPEATABLE READ", "COMMIT"], "XX000")
    tally.fails(5, "counter", "next", "n")
    assert not front.failures
    assert front.statements.count("COMMIT") == 1


def test_guarded_append_is_three_messages_and_its_conflict_is_retried(front, tally):
    tally("init")
    tally.append({"type": "A"})
    front.statements.clear()
    front.failures["COMMIT"] = "40001"
    unless = {"failIfEventsMatch": {"items": [{"tags": ["x"]}]}}
    tally.append({"events": [{"type": "B", "tags": ["x"]}], "condition": unless})
    verbs = [statement.split()[0] for statement in front.statements]
    again = ["BEGIN", "INSERT"]  # the chunks' INSERT is prepared by then, so it brings no text
    assert verbs[verbs.index("BEGIN") :] == ["BEGIN", "INSERT", "INSERT", "ROLLBACK", *again]
    assert not any("PREPARE" in text or "EXECUTE" in text for text in front.statements)
    assert list(tally.types()) == ["A", "B"]


def test_append_is_retried_after_an_error_before_the_commit_in_its_message(front, postgres, tally):
    tally("init")
    postgres.sql(
        "CREATE SEQUENCE tries; CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN"
        " IF nextval('tries') = 1 THEN RAISE USING ERRCODE = 'XX000'; END IF; RETURN NULL; END$$;"
        "CREATE TRIGGER fail AFTER UPDATE ON _tally_log EXECUTE FUNCTION fail()"
    )
    tally.append({"type": "A"})
    assert postgres.sql("SELECT last_value FROM tries") == ["2"]
    assert list(tally.types()) == ["A"]


def test_append_is_not_retried_if_the_server_is_unavailable_at_its_commit(front, tally):
    tally("init")
    front.statements.clear()
    front.failures["COMMIT"] = "XX000"
    tally.fails(5, "append", input=[{"type": "A"}])
    assert sum(text.endswith("COMMIT") for text in front.statements) == 1


def test_append_writes_nothing_if_its_transaction_ends_with_the_first_message(
    front, postgres, tally
):
    tally("init")
    front.translations.append((rb"^BEGIN ISOLATION LEVEL REPEATABLE READ;", b"SELECT;"))
    assert "no transaction" in tally.fails(1, "append", input=[{"type": "A"}])
    assert postgres.sql("SELECT count(*) FROM _tally_chunks") == ["0"]


def use_everything(postgres, tally, source):
    postgres.write(
        {
            "1.sql": "CREATE TABLE t (a INT PRIMARY KEY); CREATE INDEX ASYNC i ON t (a);"
            "INSERT INTO t VALUES (1)"
        }
    )
    postgres.migrate("--app-role", "mapped")
    source.append({"type": "A", "tags": ["x"]})
    source("counter", "next", "n")
    source("checkpoint", "reset", "p", 1)
    tally.run("import", input=source("export"))
    tally.append(
        {
            "events": [{"type": "B"}],
            "condition": {"failIfEventsMatch": {"items": [{"tags": ["y"]}]}},
        }
    )
    tally.append(*({"type": "C", "tags": [f"c{number}"]} for number in range(1100)))
    postgres.sql("UPDATE _tally_log SET head = 2, staged_from = 3")  # as if it had died instead
    tally.append({"type": "D"})
    for arguments in [], ["--backwards"], ["--tag", "x"], ["--tag", "x", "--backwards"]:
        assert "A" in tally.types(*arguments)
    tally("read", "--follow", "--checkpoint", "p", "--limit", 1, "--exec", "cat")
    for command in "counter next n", "counter current n", "counter reset n", "checkpoint reset p":
        tally(*command.split())
    tally.run("export")
    tally.run("check")


def test_dsql_lint_passes_all_that_tally_sends(front, postgres, tally, make_tally):
    use_everything(postgres, tally, make_tally())
    statements = sorted(set(front.statements))
    assert sum("_tally_" in statement for statement in statements) >= 25
    assert any("DELETE FROM _tally_chunks WHERE last >" in statement for statement in statements)
    linter = Path(sys.executable).with_name("dsql-lint")
    paths = [tally.folder / f"{number}.sql" for number in range(len(statements))]
    for path, statement in zip(paths, statements, strict=True):
        path.write_text(statement)
    result = subprocess.run([linter, "--format", "json", *paths], capture_output=True, check=False)
    assert result.returncode == 0, json.dumps(json.loads(result.stdout), indent=1)


def test_contract_suite_can_be_pointed_at_a_cluster_and_leaves_nothing(front, postgres, tally):
    suite = Path(os.environ["TALLY_BUILD"]) / "test" / "sql_contract"
    env = {**tally.env, "TALLY_TEST_DSQL": front.url.replace(f"&schema={postgres.schema}", "")}
    subprocess.run([suite, "dsql", "stores_share_nothing"], env=env, check=True)
    assert sum(statement.startswith(" DROP SCHEMA") for statement in front.statements) == 2
    assert postgres.sql(r"SELECT nspname FROM pg_namespace WHERE nspname LIKE 'test\_%'") == []
