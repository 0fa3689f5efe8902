// Events, their schemas, and the queries that select them.

// ---- Events ----

/** What each member of your union of events must be. As the union itself, it allows any event. */
export interface AnyEvent {
  type: string;
  /** A JSON value, in which bigints and `RawJson` may stand; or a `Uint8Array`, for bytes. */
  data?: unknown;
}

/** An event of the union `E`, to append. */
export type NewEvent<E extends AnyEvent = AnyEvent> = E extends unknown
  ? E & NewFields & (string extends E["type"] ? Base64Field : unknown)
  : never;

export interface NewFields {
  /** They keep their order; repeats are dropped. */
  tags?: readonly string[] | undefined;
  /** A JSON value. */
  metadata?: unknown;
}

export interface Base64Field {
  /** Bytes as the command line writes them. They are read back as `data`. */
  data_base64?: string | undefined;
}

/**
 * An event of the union `E`, as it is read: JSON as `parseJson` gives it, and bytes as a `Buffer`.
 * It can be appended again: `position` and `time` are then ignored.
 */
export type StoredEvent<E extends AnyEvent = AnyEvent> = E extends unknown
  ? E & StoredFields
  : never;

export interface StoredFields {
  /** Compare positions, never compute with them: there may be gaps. */
  position: number;
  /** RFC 3339 in UTC, by the writer's clock. */
  time: string;
  tags: string[];
  metadata?: unknown;
  /** Some or all of its data is gone, whatever its type declares. */
  erased?: true;
}

// ---- Schemas ----

/** The part of Standard Schema 1 that Tally uses. Zod, Valibot and ArkType implement it. */
export interface Schema<Output = unknown> {
  readonly "~standard": {
    readonly version: 1;
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
  };
}

export type SchemaResult<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly SchemaIssue[] };

export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** For each type of event, the schema of its `data`, or null to leave that unchecked. */
export type Schemas<E extends AnyEvent = AnyEvent> = {
  readonly [Each in E as Each["type"]]: Schema<
    "data" extends keyof Each ? Each["data"] : unknown
  > | null;
};

/** The union of events that `S` describes: as they are read, or with "input" as they are written. */
export type EventsOf<S extends Schemas, Side extends "input" | "output" = "output"> = {
  [Type in keyof S & string]: EventWith<Type, DataOf<S[Type], Side>>;
}[keyof S & string];

type DataOf<S, Side extends string> = S extends { "~standard": { types?: infer Types } }
  ? NonNullable<Types> extends Record<Side, infer Data>
    ? Data
    : unknown
  : unknown;

type EventWith<Type, Data> = undefined extends Data
  ? { type: Type; data?: Data }
  : { type: Type; data: Data };

// ---- Queries ----

/** Matches an event that any item matches, and with no items every event. Build it with `match`. */
export interface Query {
  items: readonly QueryItem[];
}

/** Matches an event that has any of `types` and all of `tags`. An empty list restricts nothing. */
export interface QueryItem {
  types?: readonly string[] | undefined;
  tags?: readonly string[] | undefined;
}

/** It exists for the compiler only. */
declare const matchedTypes: unique symbol;

/** A query that matches no type but `Type`. */
export interface TypedQuery<Type extends string> extends Query {
  readonly [matchedTypes]: Type;
}

/** A query that names no type outside the union `E`. */
export interface QueryFor<E extends AnyEvent> extends Query {
  readonly [matchedTypes]?: E["type"];
}

/** The members of the union `E` that the query `Q` can match. */
export type Matching<E extends AnyEvent, Q> =
  Q extends TypedQuery<infer Type> ? WithType<E, Type> : E;

type WithType<E extends AnyEvent, Type> = E extends unknown
  ? [E["type"] & Type] extends [never]
    ? never
    : E
  : never;

export type TagValue = string | number | bigint | boolean;

/** A whole tag, or names and values: `{ account: "a1" }` stands for "account=a1". */
export type Tags = string | Readonly<Record<string, TagValue>> | readonly string[];

/** Tags for an event, with the checks of `match`. */
export function tags(...tags: Tags[]): string[];

/**
 * Builds queries. Where a list is empty, or a tag's value is missing or empty, it throws an
 * `InvalidError`. So no query matches more than it says.
 */
export const match: {
  /** Events of any of these types. */
  types<const Type extends string>(...types: (Type | readonly Type[])[]): TypesQuery<Type>;
  /** Events with all of these tags. */
  tags(...tags: Tags[]): Query;
  /** Events that any of these queries matches. */
  anyOf<Given extends (Query | readonly Query[])[]>(...queries: Given): AnyOf<Flat<Given[number]>>;
  everything(): Query;
};

export interface TypesQuery<Type extends string> extends TypedQuery<Type> {
  /** Only those with all of these tags. */
  tags(...tags: Tags[]): TypedQuery<Type>;
}

type Flat<T> = T extends readonly (infer Item)[] ? Item : T;
type AnyOf<Q> = [Q] extends [TypedQuery<infer Type>] ? TypedQuery<Type> : Query;

// Without this, a declaration file exports all that it declares.
export {};
