// Prints the median microseconds of a request through the middleware, and of a bare call to the enforcer.

import assert from "node:assert";

import { kontingent } from "../../clients/typescript/dist/fetch.js";

const { KEY, KONTINGENT_TOKEN, KONTINGENT_URL } = process.env;
const handler = () => new Response("ok");
const [guarded, times] = [kontingent(handler), [[], []]];
const headers = { authorization: `Bearer ${KONTINGENT_TOKEN}`, "content-type": "application/json" };

async function bare() {
  const body = JSON.stringify({ key: KEY, method: "GET", path: "/v1/search" });
  await (await fetch(`${KONTINGENT_URL}/v1/check`, { method: "POST", headers, body })).json();
  return handler();
}

for (let turn = 0; turn < 4000; turn++) {
  const request = new Request("http://api.test/v1/search", { headers: { "x-api-key": KEY } });
  const began = performance.now();
  assert.equal(await (await (turn % 2 ? bare() : guarded(request))).text(), "ok");
  times[turn % 2].push((performance.now() - began) * 1000);
}
console.log(times.map((own) => own.sort((a, b) => a - b)[own.length / 2]).join(" "));
