// Reads what packing.py put in the page.
import { byId } from "./dom.js";

const KEPT_BLOCKS = 8;
const openBlocks = new Map();

export async function take([id, index]) {
  if (!openBlocks.has(id)) openBlocks.set(id, unpack(id));
  if (openBlocks.size > KEPT_BLOCKS) openBlocks.delete(openBlocks.keys().next().value);
  return (await openBlocks.get(id))[index];
}

async function unpack(id) {
  const block = await fetch(`data:application/gzip;base64,${byId(id).textContent}`);
  return new Response(block.body.pipeThrough(new DecompressionStream("gzip"))).json();
}
