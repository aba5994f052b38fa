// One request's check, and what has been served of it. Both kinds of middleware are built on this.

import { type CheckRequest, type Client, type Decision, type Quantities, Unavailable, asItems } from "./client.js";

export interface MeterOptions<Incoming> {
  /** Default: one that is set up by the variables KONTINGENT_URL and KONTINGENT_TOKEN. */
  client?: Client;
  /** Paths that the middleware does not check. Their handlers can check for themselves. */
  skip?: string[];
  /** Who is asking. Default: a key from X-Api-Key, or a key or a JWT from `Authorization: Bearer`. */
  identify?: (request: Incoming) => CheckRequest;
  /** With "allow", requests pass unchecked and unbilled while the enforcer cannot be reached. Default: "deny". */
  onUnavailable?: "deny" | "allow";
}

/** An answer in place of the handler's. The middleware sends it. */
export class Refused extends Error {
  readonly headers: Record<string, string>;
  readonly body: string;

  constructor(readonly status: number, code: string, headers: object = {}, more: object = {}) {
    super(code);
    this.headers = { ...headers, "Content-Type": "application/problem+json", "Cache-Control": "no-store" };
    this.body = JSON.stringify({ type: "about:blank", status, code, ...more });
  }
}

export function callerOf(apiKey: string | null | undefined, authorization: string | null | undefined): CheckRequest {
  const secret = apiKey || authorization?.match(/^bearer (.+)/i)?.[1];
  if (!secret) return {};
  return /^eyJ[^.]*\.[^.]*\.[^.]*$/.test(secret) ? { jwt: secret } : { key: secret };
}

export class Meter {
  /** Undefined until the request is admitted, and if it was let through without the enforcer. */
  decision?: Decision;
  /** Set if a check has thrown, in case the framework catches that. */
  refusal?: Refused;
  readonly #stop = new AbortController();
  readonly #served = new Map<string, number>();
  #estimate: Quantities = {};
  #bytesLeft = Infinity;
  #timer?: ReturnType<typeof setTimeout>;
  #isFinished = false;

  constructor(
    private readonly client: Client,
    private readonly caller: CheckRequest,
    private readonly onUnavailable: "deny" | "allow" = "deny",
    private readonly onBound: () => void,
  ) {}

  /** Aborts once the response is over, abandoned or cut off. Stop working then. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Checks for the request's caller, and throws `Refused` if it may not go ahead. */
  async check(request: CheckRequest): Promise<void> {
    if (this.decision) throw new Error("this request has been checked already; list its path in the middleware's `skip`");
    let decision: Decision;
    try {
      decision = await this.client.check({ ...this.caller, ...request });
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      if (this.onUnavailable === "deny") throw (this.refusal = new Refused(503, "unavailable", { "Retry-After": "1" }));
      return console.warn("kontingent: the enforcer is unavailable, so a request passes unchecked and unbilled");
    }
    if (!decision.allowed) {
      const more = { "violated-policies": decision.violated, challenge: decision.challenge, request_id: decision.request_id };
      throw (this.refusal = new Refused(decision.status, decision.code, decision.headers, more));
    }
    this.decision = decision;
    this.#bytesLeft = decision.max_response_bytes ?? Infinity;
    if (this.#isFinished) {
      // The client has left during the check, so nothing will be served.
      if (decision.reservation) await this.#report(null, null, `${decision.operation}=0`);
      this.signal.throwIfAborted();
    } else if (decision.max_duration_ms) {
      this.#timer = setTimeout(this.onBound, decision.max_duration_ms);
    }
  }

  /** Checks for the most that the request can take of each operation. It is settled when the response ends. */
  async reserve(estimate: Quantities, duration = "10m"): Promise<void> {
    await this.check({ items: asItems(estimate), reserve: duration });
    this.#estimate = estimate;
  }

  /** Counts what has been served. Once anything is added, only that is billed, and not the estimate. */
  add(operation: string, quantity = 1): void {
    if (!Number.isSafeInteger(quantity) || quantity < 0) throw new RangeError(`a quantity is a whole number from 0, not ${quantity}`);
    this.#served.set(operation, (this.#served.get(operation) ?? 0) + quantity);
  }

  /** For the middleware: how many of these bytes the response may still have. */
  allow(bytes: number): number {
    const allowed = Math.min(bytes, this.#bytesLeft);
    this.#bytesLeft -= allowed;
    return allowed;
  }

  /** For the middleware: reports the outcome, if it could change anything. `quantity` and `items` are the response's headers. */
  async finish(status: number | null, quantity: string | null, items: string | null, isWhole = false): Promise<void> {
    if (this.#isFinished) return;
    this.#isFinished = true;
    clearTimeout(this.#timer);
    this.#stop.abort("the response is over");
    const isSuccess = isWhole && status !== null && status < 400;
    const estimate = Object.entries(this.#estimate).map(([operation, count]) => [operation, isSuccess ? count : 0]);
    const served = this.#served.size ? [...this.#served] : quantity || items ? [] : estimate;
    if (served.length) return this.#report(status, null, served.map((item) => item.join("=")).join(", "));
    const isQuiet = [`${status}`, `${`${status}`[0]}xx`].some((own) => this.decision?.report_unless.includes(own));
    if (quantity || items || !isQuiet) await this.#report(status, quantity, items);
  }

  async #report(status: number | null, quantity: string | null, items: string | null): Promise<void> {
    const receipt = this.decision?.receipt;
    if (!receipt) return;
    await this.client.report({ receipt, status, quantity, items }).catch((error: unknown) => {
      console.error("kontingent: an outcome could not be reported, so its request stands as it was admitted", error);
    });
  }
}
