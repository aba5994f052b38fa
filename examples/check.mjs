// An API that asks Kontingent about each request itself, with no gateway.
//
//   ENFORCER=http://127.0.0.1:7400 TOKEN=ktt_… PORT=3000 node check.mjs
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

async function check(request) {
  const answer = await fetch(`${process.env.ENFORCER}/v1/check`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.TOKEN}` },
    body: JSON.stringify({
      key: request.headers["x-api-key"],
      method: request.method,
      path: request.url,
      ip: request.socket.remoteAddress,
    }),
    signal: AbortSignal.timeout(5000),
  });
  // Every decision is a 200, a refusal too. Any other status is a mistake of ours.
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

const server = createServer(async (request, response) => {
  const decision = await check(request).catch((error) => {
    console.error(error.message);
    return { allowed: false, status: 503, code: "unavailable", headers: { "Retry-After": "1" } };
  });
  if (decision.allowed) await sleep(decision.delay_ms);
  response.writeHead(decision.status, { ...decision.headers, "Content-Type": "application/json" });
  response.end(JSON.stringify(decision.allowed ? { hello: decision.tenant } : { code: decision.code }));
});
server.listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));
