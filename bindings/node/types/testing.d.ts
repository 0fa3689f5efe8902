/// <reference lib="esnext.disposable" />

import type { AnyEvent, EventsOf, NewEvent, Schemas, Store } from "./index.js";

/** Starts a test from a history. It runs on a new `memory:` store, with any test runner. */
export function given<S extends Schemas>(
  events: Events<NotInferred<EventsOf<S, "input">>>,
  options: { schemas: S },
): Given<EventsOf<S>, EventsOf<S, "input">>;
export function given<E extends AnyEvent = AnyEvent>(
  events?: Events<NotInferred<E>>,
  options?: { schemas?: string extends E["type"] ? undefined : Schemas<E> | undefined },
): Given<E>;

export type Events<E extends AnyEvent> = NewEvent<E> | readonly NewEvent<E>[];

/** A history shows only some of the union. This is `NoInfer`, which needs TypeScript 5.4. */
export type NotInferred<T> = [T][T extends unknown ? 0 : never];

export interface Given<E extends AnyEvent, New extends AnyEvent = E> {
  /** Your own code, as it runs in production. */
  when(action: (store: Store<E, New>) => unknown): Outcome<New>;
}

export interface Outcome<E extends AnyEvent> {
  /** It appended just these, in order. Tags and metadata are compared if they are given. */
  then(events: Events<E>): Promise<void>;
  /** It threw, and appended nothing. `expected` is as for `assert.throws`. */
  thenThrows(expected?: RegExp | object): Promise<void>;
}

/**
 * Starts a database in memory, on PGlite, that has Tally's tables. It needs the packages
 * `@electric-sql/pglite` and `@electric-sql/pglite-socket`. It runs one transaction at a time.
 */
export function localDsql(options?: LocalDsqlOptions): Promise<LocalDsql>;

export interface LocalDsqlOptions {
  /** A folder of migrations to apply. */
  directory?: string | URL | undefined;
}

export interface LocalDsql extends AsyncDisposable {
  /** For `open` and `migrate`, which keep to DSQL's rules there, and for node-postgres. */
  readonly url: string;
  /** Discards the database. Until then it keeps the process alive. */
  close(): Promise<void>;
}
