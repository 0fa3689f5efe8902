// Finds and loads the addon: the release's prebuilt one for this platform, or the one that
// install.js compiled. Both lie in bindings/node, or beside a bundle that holds this file.
/* global __filename */
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const VERSION = "0.2.0";
const PLATFORM = `${process.platform}-${process.arch}`;
const PREBUILT = `tally-${PLATFORM}.node`;
const COMPILED = "tally.node";

// Or Node would unload the addon with the worker thread that loaded it, which libcurl and OpenSSL
// do not expect. os.constants lacks this flag.
const RTLD_NODELETE = process.platform === "darwin" ? 0x80 : 0x1000;

/** @param {string} folder */
function lostFromBundle(folder) {
  return (
    `this bundle lacks its addon, ${PREBUILT}, which bundlers leave out. Copy ` +
    `node_modules/tally-store/bindings/node/${PREBUILT} into ${folder}, beside the bundle. ` +
    "Or mark tally-store as external, and deploy it in node_modules or as its Lambda layer."
  );
}

/** @param {string} folder */
function missingFromPackage(folder) {
  return existsSync(join(folder, "install.js"))
    ? `${join(folder, COMPILED)} has not been built. Allow the package's install script, and run ` +
        "`npm rebuild tally-store`."
    : `this copy has no addon for ${PLATFORM}. On Lambda, use the layer of the function's ` +
        "architecture. Elsewhere, install from the git URL, which compiles one.";
}

/**
 * A compiled addon uses the system's libcurl and libpq, which must not be bound to the OpenSSL and
 * zlib that Node exports. Deep binding would also bypass a preloaded malloc, and mixing two of
 * those is worse. A prebuilt addon holds all its libraries, and needs none of this.
 * @param {string} path
 */
function flagsFor(path) {
  const { RTLD_NOW, RTLD_DEEPBIND = 0 } = constants.dlopen;
  const isDeep = basename(path) === COMPILED && !process.env.LD_PRELOAD;
  return RTLD_NOW | RTLD_NODELETE | (isDeep ? RTLD_DEEPBIND : 0);
}

/** @param {string} path */
function open(path) {
  const module = { exports: { version: "" } };
  try {
    process.dlopen(module, path, flagsFor(path));
  } catch (cause) {
    const advice =
      basename(path) === COMPILED
        ? "It was compiled for the machine that installed it, and needs that machine's libraries. " +
          "Run `npm rebuild tally-store` here, or install the release's prebuilt tarball."
        : "It needs glibc 2.28 or macOS 13, or later. On other systems, such as Alpine, install " +
          "from the git URL, which compiles one.";
    throw new Error(`tally-store: cannot load its addon (${cause}). ${advice}`, { cause });
  }
  return module.exports;
}

/** @returns {unknown} */
export function loadAddon() {
  // A CommonJS bundle has no import.meta.url.
  const file = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  const isBundled = !/\/bindings\/node\/[^/]+\/load-addon\.c?js$/.test(file);
  const folder = isBundled ? dirname(file) : dirname(dirname(file));
  const path = [PREBUILT, COMPILED].map((name) => join(folder, name)).find(existsSync);
  if (path === undefined) {
    throw new Error(`tally-store: ${(isBundled ? lostFromBundle : missingFromPackage)(folder)}`);
  }
  const addon = open(path);
  if (addon.version !== VERSION) {
    throw new Error(
      `tally-store: ${path} is the addon of version ${addon.version}, but this is ${VERSION}. ` +
        "Copy it again from node_modules/tally-store/bindings/node.",
    );
  }
  return addon;
}
