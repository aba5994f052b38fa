// Solves the challenge in its argument with npm's altcha-lib, and prints the proof.
import { createRequire } from "node:module";

const load = (name) => import(createRequire(import.meta.url).resolve(name));
const { solveChallenge } = await load("altcha-lib");
const { deriveKey } = await load("altcha-lib/algorithms/sha");

const challenge = JSON.parse(process.argv[2]);
const solution = await solveChallenge({ challenge, deriveKey });
console.log(btoa(JSON.stringify({ challenge, solution })));
