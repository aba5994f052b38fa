// The enforcer's API. Each call is tried again only where that cannot bill twice.

import type { components } from "./schema.js";

type Schemas = components["schemas"];
export type CheckRequest = Schemas["CheckRequest"];
export type Decision = Schemas["Decision"];
export type Outcome = Schemas["Outcome"];
export type UsageEvent = Schemas["UsageEvent"];
/** A quantity for each operation. */
export type Quantities = Record<string, number>;

export interface ClientOptions {
  /** Default: the variable KONTINGENT_URL, or else http://127.0.0.1:7400. */
  url?: string;
  /** Default: the variable KONTINGENT_TOKEN. */
  token?: string;
  /** For each attempt at a check. Default: 2,000. */
  timeoutMs?: number;
  /** For each attempt at anything else. Default: 15,000. */
  reportTimeoutMs?: number;
  /** Default: 2. */
  retries?: number;
}

/** The enforcer has turned a call down, as for a wrong token. */
export class KontingentError extends Error {
  constructor(readonly problem: { code: string; title?: string; detail?: string }, options?: ErrorOptions) {
    super(`${problem.code}: ${problem.detail ?? problem.title}`, options);
  }
}

/** No attempt got an answer. The call may have been recorded all the same. */
export class Unavailable extends KontingentError {
  constructor(cause: unknown) {
    super({ code: "unavailable", title: "The request cannot be decided right now" }, { cause });
  }
}

const NEVER_ARRIVED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "EHOSTUNREACH"];

const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

export function asItems(quantities: Quantities): Schemas["Item"][] {
  return Object.entries(quantities).map(([operation, quantity]) => ({ operation, quantity }));
}

export class Client {
  readonly #options: Required<ClientOptions>;

  constructor(options: ClientOptions = {}) {
    const variables = globalThis.process?.env ?? {};
    const { url = variables.KONTINGENT_URL ?? "http://127.0.0.1:7400", token = variables.KONTINGENT_TOKEN } = options;
    if (!token) throw new TypeError("give a token, or set KONTINGENT_TOKEN");
    const { timeoutMs = 2000, reportTimeoutMs = 15_000, retries = 2 } = options;
    this.#options = { url: url.replace(/\/$/, ""), token, timeoutMs, reportTimeoutMs, retries };
  }

  /** A refusal is a decision too. An admission resolves once its delay is over. */
  async check(request: CheckRequest): Promise<Decision> {
    const decision = await this.#send<Decision>("check", request, request.idempotency_key != null);
    if (decision.delay_ms) await sleep(decision.delay_ms);
    return decision;
  }

  /** Bills a quantity, or one for each operation, or else the estimate. */
  settle(reservation: string, served?: number | Quantities): Promise<Schemas["ReservationOutcome"]> {
    const body = typeof served === "object" ? { items: asItems(served) } : { quantity: served };
    return this.#send(`reservations/${reservation}/settle`, body);
  }

  cancel(reservation: string): Promise<Schemas["ReservationOutcome"]> {
    return this.#send(`reservations/${reservation}/cancel`, {});
  }

  report(outcome: Outcome): Promise<Schemas["OutcomeResult"]> {
    return this.#send("outcomes", outcome);
  }

  sendEvents(events: UsageEvent[]): Promise<Schemas["UsageEventResult"]> {
    return this.#send("events", { events });
  }

  refund(events: UsageEvent[]): Promise<Schemas["UsageEventResult"]> {
    return this.#send("refunds", { events });
  }

  async #send<T>(route: string, body: object, canRepeat = true): Promise<T> {
    const { url, token, timeoutMs, reportTimeoutMs, retries } = this.#options;
    const isCheck = route === "check";
    let cause: unknown;
    for (let attempt = 0; attempt <= retries; attempt++) {
      // A client is waiting for a check, while a report can take its time.
      if (attempt) await sleep((isCheck ? 20 : 500) * 3 ** (attempt - 1));
      const abort = new AbortController();
      const timer = setTimeout(() => abort.abort(), isCheck ? timeoutMs : reportTimeoutMs);
      try {
        const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
        const request = { method: "POST", headers, body: JSON.stringify(body), signal: abort.signal };
        const response = await fetch(`${url}/v1/${route}`, request);
        const answer = await response.json();
        if (response.ok) return answer as T;
        cause = new KontingentError(answer as KontingentError["problem"]);
        if (response.status < 500) return Promise.reject(cause);
      } catch (error) {
        cause = error;
      } finally {
        clearTimeout(timer);
      }
      if (!canRepeat && !NEVER_ARRIVED.includes((cause as { cause?: { code?: string } }).cause?.code ?? "")) break;
    }
    throw new Unavailable(cause);
  }
}
