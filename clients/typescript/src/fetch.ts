// Middleware for handlers that take a `Request` and return a `Response`, such as Hono's `app.fetch`.

import { type CheckRequest, Client } from "./client.js";
import { Meter, type MeterOptions, Refused, callerOf } from "./meter.js";

const meters = new WeakMap<Request, Meter>();

/** The `Meter` of a request that has come through `kontingent`. In Hono, that is `c.req.raw`. */
export function meterOf(request: Request): Meter {
  const meter = meters.get(request);
  if (!meter) throw new Error("this request has not come through the kontingent middleware");
  return meter;
}

function identify({ headers }: Request): CheckRequest {
  return callerOf(headers.get("x-api-key"), headers.get("authorization"));
}

/** Checks each request by its method and path, bounds its work, and reports what was served. */
export function kontingent<Rest extends unknown[]>(
  handler: (request: Request, ...rest: Rest) => Response | Promise<Response>,
  options: MeterOptions<Request> = {},
): (request: Request, ...rest: Rest) => Promise<Response> {
  const client = options.client ?? new Client();
  return async (request, ...rest) => {
    let onBound = (): void => {};
    const bound = new Promise<undefined>((resolve) => (onBound = () => resolve(undefined)));
    const caller = { proof: request.headers.get("kontingent-proof") ?? undefined, ...(options.identify ?? identify)(request) };
    const meter = new Meter(client, caller, options.onUnavailable, onBound);
    meters.set(request, meter);
    try {
      const { host, pathname: path } = new URL(request.url);
      if (!options.skip?.includes(path)) await meter.check({ method: request.method, host, path });
      const response = await Promise.race([handler(request, ...rest), bound]);
      if (meter.refusal || !response) throw meter.refusal ?? new Refused(504, "max_duration_exceeded");
      return meter.decision ? watch(request, response, meter, bound) : response;
    } catch (error) {
      void meter.finish(error instanceof Refused ? error.status : 500, null, null);
      if (error instanceof Refused) return new Response(error.body, error);
      throw error;
    }
  };
}

/** The same response with the decision's headers, and a body that finishes the meter however it ends. */
function watch(request: Request, response: Response, meter: Meter, bound: Promise<undefined>): Response {
  const { status, statusText } = response;
  const headers = new Headers(response.headers);
  const [quantity, items] = [headers.get("kontingent-quantity"), headers.get("kontingent-items")];
  headers.delete("kontingent-quantity");
  headers.delete("kontingent-items");
  for (const [name, value] of Object.entries(meter.decision?.headers ?? {})) headers.set(name, value as string);
  const finish = (isWhole = false): void => void meter.finish(status, quantity, items, isWhole);
  const reader = request.method === "HEAD" ? undefined : response.body?.getReader();
  if (!reader) {
    finish(true);
    return new Response(null, { status, statusText, headers });
  }

  let isCutOff = false;
  const stop = (): void => {
    finish();
    reader.cancel().catch(() => {});
  };
  const cutOff = (): void => {
    isCutOff = true;
    stop();
  };
  void bound.then(cutOff);
  if (request.signal.aborted) stop();
  request.signal.addEventListener("abort", stop);
  const pull = async (body: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const { value } = await reader.read().catch((error: unknown) => {
      finish();
      throw error;
    });
    if (isCutOff) {
      // What has been passed on must reach the client first.
      await new Promise((wake) => setTimeout(wake));
      return body.error(new Error("the response has passed its max_duration or max_response_bytes"));
    }
    if (!value) {
      finish(true);
      return body.close();
    }
    const allowed = meter.allow(value.length);
    body.enqueue(value.subarray(0, allowed));
    if (allowed < value.length) cutOff();
  };
  return new Response(new ReadableStream({ pull, cancel: stop }, { highWaterMark: 0 }), { status, statusText, headers });
}
