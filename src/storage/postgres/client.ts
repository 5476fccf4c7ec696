import pg from "pg";

export type Statement = pg.QueryConfig & { rowMode?: "array"; timeoutMs?: number };

export interface TimeoutClientConfig extends pg.ClientConfig {
  /** Applies to statements without a `timeoutMs`. 0 disables it. */
  defaultTimeoutMs?: number;
}

type QueryCallback = (error: Error | null | undefined, result?: pg.QueryResult) => void;

/** The members of pg.Client and pg.Connection that their type declarations omit. */
interface ClientInternals {
  processID: number;
  secretKey: number;
  _queryable: boolean;
}
interface CancelConnection extends pg.Connection {
  connect(portOrPath: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processId: number, secretKey: number): void;
}

const cancelTimeoutMs = 2_000;

function ignoreError(): void {}

/**
 * A client that cancels a statement on the server when it times out. Closing the socket is not
 * enough: a backend that waits for a lock or a synchronous standby does not read it. Nor is
 * statement_timeout, which excludes the commit and cannot be set for a session behind PgBouncer.
 */
export class TimeoutClient extends pg.Client {
  readonly #defaultTimeoutMs: number;
  readonly #pendingCallbacks = new Set<QueryCallback>();
  #closePromise: Promise<void> | undefined;
  #serverMajorVersion = 0;

  constructor(config: TimeoutClientConfig = {}) {
    super(config);
    this.#defaultTimeoutMs = config.defaultTimeoutMs ?? 0;
    // Pending queries get the same error, and an unhandled "error" event is fatal.
    this.on("error", ignoreError);
    this.connection.on("parameterStatus", ({ parameterName, parameterValue }) => {
      if (parameterName === "server_version") this.#serverMajorVersion = parseInt(parameterValue);
    });
    this.on("notice", ({ routine, severity, message }) => {
      // After a cancelled wait for a standby, PostgreSQL warns and then reports a successful COMMIT.
      if (routine === "SyncRepWaitForLSN" && severity !== "DEBUG") this.#abort(new Error(message));
    });
  }

  /** Replaces the server's timeouts for the current transaction, without taking a snapshot. */
  getLocalTimeoutSql(timeoutMs: number): string {
    const sql = `SET LOCAL statement_timeout = ${timeoutMs}`;
    return this.#serverMajorVersion >= 17 ? `${sql}; SET LOCAL transaction_timeout = 0` : sql;
  }

  // `any` stands for pg's overloads. Callers use the promise form, and pg.Pool the callback form.
  override query(statement: any, values?: any, callback?: any): any {
    if (!callback) {
      return new Promise((resolve, reject) => {
        const settle: QueryCallback = (error, result) => (error ? reject(error) : resolve(result));
        this.query(statement, values, settle);
      });
    }
    const timeoutMs: number = statement.timeoutMs ?? this.#defaultTimeoutMs;
    const onTimeout = () => this.#abort(new Error(`Query timeout after ${timeoutMs} ms`));
    const timer = timeoutMs > 0 ? setTimeout(onTimeout, timeoutMs) : undefined;
    const onComplete: QueryCallback = (error, result) => {
      clearTimeout(timer);
      if (this.#pendingCallbacks.delete(onComplete)) callback(error, result);
    };
    this.#pendingCallbacks.add(onComplete);
    super.query(statement, values, onComplete);
  }

  override end(callback?: any): any {
    return this.#closePromise ? this.#closePromise.then(callback) : super.end(callback);
  }

  /** Cancels the statements in flight and rolls back the open transaction, without waiting. */
  [Symbol.dispose](): void {
    this.#abort(new Error("The connection was closed"));
  }

  #abort(error: Error): void {
    if (this.#closePromise) return;
    // With this, pg rejects further queries and pg.Pool discards the client.
    (this as unknown as ClientInternals)._queryable = false;
    this.#closePromise = this.#cancelAndClose();
    for (const callback of this.#pendingCallbacks) callback(error);
  }

  async #cancelAndClose(): Promise<void> {
    // PgBouncer forwards a cancel request only while the client that it names is connected.
    const statementCount = this.#pendingCallbacks.size;
    if (statementCount > 0) await this.#cancelStatements(statementCount).catch(ignoreError);
    super.end(ignoreError);
    this.connection.stream.destroy();
  }

  /** A request cancels only the running statement, or none if it arrives between two statements. */
  async #cancelStatements(statementCount: number): Promise<void> {
    let remainingCount = statementCount;
    // pg stops matching responses to statements after `#abort`.
    this.connection.on("readyForQuery", () => remainingCount--);
    for (let requestCount = 0; requestCount < 2 * statementCount; requestCount++) {
      if (remainingCount <= 0 || !(await this.#sendCancelRequest())) return;
    }
  }

  /** Returns true once the server has processed the request, and false after an error or cancelTimeoutMs. */
  async #sendCancelRequest(): Promise<boolean> {
    const { processID, secretKey } = this as unknown as ClientInternals;
    const { host, port, ssl } = this;
    const connection = new pg.Connection({ ssl } as pg.ConnectionConfig) as CancelConnection;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    using _timer = setTimeout(resolve, cancelTimeoutMs, false);
    connection.on("error", () => resolve(false)).on("end", () => resolve(true));
    if (ssl) connection.on("connect", () => connection.requestSsl());
    connection.on(ssl ? "sslconnect" : "connect", () => connection.cancel(processID, secretKey));
    if (host.startsWith("/")) connection.connect(`${host}/.s.PGSQL.${port}`);
    else connection.connect(port, host);
    const isProcessed = await promise;
    connection.stream.destroy();
    return isProcessed;
  }
}
