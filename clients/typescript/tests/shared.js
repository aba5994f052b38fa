// What the Express app and the Hono app have in common. tests/kontingent/clients.rs calls both.

import { setTimeout } from "node:timers/promises";

import { Client } from "kontingent";

export const options = { skip: ["/chat", "/direct", "/webhook", "/served"], onUnavailable: process.env.ON_UNAVAILABLE };
export const port = Number(process.env.PORT);
export const tally = { served: 0 };
export const forever = () => new Promise(() => {});

export async function* words(count, meter) {
  for (let word = 0; word < Math.abs(count) && !meter.signal.aborted; word++) {
    meter.add("output");
    tally.served++;
    yield new TextEncoder().encode("word ");
    await setTimeout(2);
  }
  if (count < 0) await forever();
}

export async function direct() {
  const client = new Client();
  const reserve = async () => (await client.check({ tenant: "acme", operation: "job", quantity: 5 })).reservation;
  const event = { id: "1", tenant: "acme", operation: "page", quantity: 10 };
  return [
    (await client.settle(await reserve(), 3)).units,
    (await client.cancel(await reserve())).units,
    (await client.sendEvents([event])).recorded,
    (await client.refund([{ ...event, quantity: 4 }])).recorded,
  ];
}
