// Middleware for Express. A handler finds the request's `Meter` in `response.locals.meter`.

import type { IncomingMessage, ServerResponse } from "node:http";

import { type CheckRequest, Client } from "./client.js";
import { Meter, type MeterOptions, Refused, callerOf } from "./meter.js";

type Request = IncomingMessage & { originalUrl: string; ip?: string };
type Response = ServerResponse & { locals: Record<string, unknown> };
type Next = (error?: unknown) => void;
type Middleware = (request: Request, response: Response, next: Next) => void;
type ErrorHandler = (error: unknown, request: Request, response: Response, next: Next) => void;

function identify(request: Request): CheckRequest {
  return { ...callerOf(request.headers["x-api-key"]?.toString(), request.headers.authorization), ip: request.ip };
}

/** Checks each request by its method and path, bounds its work, and reports what was served. */
export function kontingent(options: MeterOptions<Request> = {}): Middleware {
  const client = options.client ?? new Client();
  return (request, response, next) => {
    const meter = watch(response, (onBound) => {
      const caller = { proof: request.headers["kontingent-proof"]?.toString(), ...(options.identify ?? identify)(request) };
      return new Meter(client, caller, options.onUnavailable, onBound);
    });
    response.locals.meter = meter;
    const path = request.originalUrl.split("?")[0];
    if (options.skip?.includes(path)) return next();
    meter.check({ method: request.method, host: request.headers.host, path }).then(
      () => next(),
      (error: unknown) => answerRefusals(error, request, response, next),
    );
  };
}

/** Add this after your routes if a handler checks for itself. */
export const answerRefusals: ErrorHandler = (error, _request, response, next) => {
  if (!(error instanceof Refused)) return response.destroyed ? undefined : next(error);
  if (!response.headersSent) response.writeHead(error.status, error.headers).end(error.body);
};

/** Wraps the methods by which a response is sent. */
function watch(response: Response, makeMeter: (onBound: () => void) => Meter): Meter {
  const { writeHead, write, end } = response;
  let [quantity, items]: (string | null)[] = [null, null];
  let isCutOff = false;
  const meter = makeMeter(() => {
    if (!response.headersSent) {
      const { status, headers, body } = new Refused(504, "max_duration_exceeded");
      Reflect.apply(end, response.writeHead(status, headers), [body]);
      // The handler may still try to answer.
      response.setHeader = () => response;
    } else if (!response.writableEnded) {
      response.socket?.destroySoon();
    }
    isCutOff = true;
    finish();
  });
  const finish = (): void => {
    void meter.finish(response.headersSent ? response.statusCode : null, quantity, items, response.writableFinished && !isCutOff);
  };
  const take = (name: string): string | null => {
    const value = response.getHeader(name)?.toString() ?? null;
    response.removeHeader(name);
    return value;
  };

  response.writeHead = (status: number, ...rest: unknown[]) => {
    if (isCutOff) return response;
    const given = typeof rest.at(-1) === "object" ? (rest.pop() ?? {}) : {};
    const named = { ...meter.decision?.headers, ...(Array.isArray(given) ? {} : given) };
    for (const [name, value] of Object.entries(named)) response.setHeader(name, value as string);
    // Node also takes a list of names and values, in turn.
    const listed = Array.isArray(given) ? given.flat() : [];
    for (let index = 0; index < listed.length; index += 2) response.appendHeader(listed[index], listed[index + 1]);
    [quantity, items] = [take("kontingent-quantity"), take("kontingent-items")];
    return Reflect.apply(writeHead, response, [status, ...rest]);
  };
  /** Whether the piece may be sent whole. If not, it sends what fits, and cuts the response off. */
  const fits = (piece: unknown, encoding: unknown): boolean => {
    if (isCutOff || meter.decision?.max_response_bytes == null || !piece || typeof piece === "function") return !isCutOff;
    const bytes = Buffer.from(piece as string, typeof encoding === "string" ? (encoding as BufferEncoding) : undefined);
    const allowed = meter.allow(bytes.length);
    if (allowed === bytes.length) return true;
    Reflect.apply(write, response, [bytes.subarray(0, allowed), () => response.destroy()]);
    isCutOff = true;
    finish();
    return false;
  };
  response.write = (...given: unknown[]) => fits(given[0], given[1]) && Reflect.apply(write, response, given);
  response.end = (...given: unknown[]) => (fits(given[0], given[1]) ? Reflect.apply(end, response, given) : response);
  response.once("close", finish);
  return meter;
}
