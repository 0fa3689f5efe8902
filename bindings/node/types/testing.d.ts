/// <reference lib="esnext.disposable" />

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
