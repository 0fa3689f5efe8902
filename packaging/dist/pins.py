"""What the self-contained packages are built from."""

from dataclasses import dataclass

ZIG = "0.15.2"
DEBIAN = "trixie"


@dataclass(frozen=True)
class Package:
    """A Debian source package, which recipes/NAME.bash builds."""

    name: str
    version: str
    sha256: str  # of the .dsc file, which holds the SHA-256 of the others
    modules: dict[str, str]  # the names that pkg-config knows it by, with their linker flags
    needs: tuple[str, ...] = ()


LIBRARY = [
    Package(
        name="openssl",
        version="3.5.10-1~deb13u1",
        sha256="6f27da43277909bd1552ee6b8e3b004d42d49f3482366fb5a87338f354771b8f",
        modules={"libcrypto": "-lcrypto", "libssl": "-lssl -lcrypto"},
    ),
    Package(
        name="zlib",
        version="1:1.3.dfsg+really1.3.1-1+deb13u1",
        sha256="7954224611bd043d62c094abf81cefcf9d97276479fc495767fcbc92cc6552f2",
        modules={"zlib": "-lz"},
    ),
    Package(
        name="yajl",
        version="2.1.0-5",
        sha256="600912827b535a70463cdf5877cce30b8a20445cc64994dc05d8f2b69589a36e",
        modules={"yajl": "-lyajl"},
    ),
    Package(
        name="xxhash",
        version="0.8.3-2",
        sha256="9d1f7aaace7871fbdb8775d756c6eaca84e6ad5d8e9c6ac465b7e0adc06ff90c",
        modules={"libxxhash": "-lxxhash"},
    ),
    Package(
        name="expat",
        version="2.9.0-1~deb13u1",
        sha256="09fe168e2186a2672e077d9fda02287b51fa08f73914fcc425b3307b503df8ff",
        modules={"expat": "-lexpat"},
    ),
    Package(
        name="sqlite3",
        version="3.46.1-7+deb13u2",
        sha256="46e1eec171e11108fc436e45309b635b601029726b6ffd3bf435bb474e511638",
        modules={"sqlite3": "-lsqlite3"},
    ),
    Package(
        name="libpg-query",
        version="17-6.1.0-1",
        sha256="ac05b3461da6215644791d09b8496d814886b1c618371a5ff3eb94809d1e8453",
        modules={"libpg_query": "-lpg_query"},
    ),
    Package(
        name="curl",
        version="8.14.1-2+deb13u7",
        sha256="a559b829ff852b2ee1ac0e448b5d9c18e0f94875bc820d037609d4d807ac6f57",
        modules={"libcurl": "-lcurl -lssl -lcrypto"},
        needs=("openssl",),
    ),
    Package(
        name="postgresql-17",
        version="17.12-0+deb13u1",
        sha256="e406fdcde8e58a616e65b84237ca1f1d92605ad4c3fc5a5264815439b8fc1611",
        modules={"libpq": "-lpq -lpgcommon_shlib -lpgport_shlib -lssl -lcrypto"},
        needs=("openssl",),
    ),
]

# Only `tally serve` links these. They are under the LGPL (see notices.py), and no addon has them.
SERVER = [
    Package(
        name="gmp",
        version="2:6.3.0+dfsg-3",
        sha256="f7b64af28f52b7346bb8581e01d3c19daf769639345f234f8ae1e29c42171443",
        modules={"gmp": "-lgmp"},
    ),
    Package(
        name="nettle",
        version="3.10.1-1",
        sha256="7b440850ce04b341363f3f5e23dfb9f96ebf7d52e0ef7ba2d07120c90ca61b3c",
        modules={"nettle": "-lnettle", "hogweed": "-lhogweed -lnettle -lgmp"},
        needs=("gmp",),
    ),
    Package(
        name="gnutls28",
        version="3.8.9-3+deb13u4",
        sha256="f1153e91212bdf60acf66cb62713ad4ed577f2e85f578a04df31a5619624c1e1",
        modules={"gnutls": "-lgnutls -lhogweed -lnettle -lgmp"},
        needs=("gmp", "nettle"),
    ),
    Package(
        name="libmicrohttpd",
        version="1.0.1-4",
        sha256="4c5ee2a49beb5b9b667fa6816acdc99f3fb0686b6abdfbe1303e304128cff055",
        modules={"libmicrohttpd": "-lmicrohttpd -lgnutls -lhogweed -lnettle -lgmp"},
        needs=("gmp", "nettle", "gnutls28"),
    ),
]

# For `make dist-check`. No package holds it.
TESTS = [
    Package(
        name="cmocka",
        version="1.1.7-3",
        sha256="0930cdbf9eb15b6743176637e64526cdb87a2b31da530b5057918d526c859041",
        modules={"cmocka": "-lcmocka"},
    ),
]

PACKAGES = {package.name: package for package in LIBRARY + SERVER + TESTS}
