// Before Node 20.19, a program that both imports and requires the package has two copies of it.

/**
 * Makes `instanceof` accept the other copy's instances, and gives the class its name again, which
 * a minifier may have taken.
 * @param {Function} kind
 * @param {string} name
 */
export function brand(kind, name) {
  const mark = Symbol.for(`tally-store.${name}`);
  /** @type {(this: Function, value: unknown) => boolean} a subclass inherits it */
  function hasInstance(value) {
    if (this !== kind) return Function.prototype[Symbol.hasInstance].call(this, value);
    return (
      typeof value === "object" && value !== null && mark in Object(Object.getPrototypeOf(value))
    );
  }
  Object.defineProperty(kind.prototype, mark, { value: true });
  Object.defineProperties(kind, {
    name: { value: name },
    [Symbol.hasInstance]: { value: hasInstance },
  });
}
