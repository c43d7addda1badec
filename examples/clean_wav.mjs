// Remove a loudspeaker's echo from a recording in Node. Both WAV files are mono and of 16 bits.
// All but the files works the same in a browser's AudioWorklet.
//
//     python -c "import tapwise as tw; tw.export(tw.EchoCanceller(16000, suppress=True), 'aec.o', target='wasm32')"
//     wasm-ld --no-entry --export-all --allow-undefined aec.o -o aec.wasm
//     node examples/clean_wav.mjs loudspeaker.wav microphone.wav cleaned.wav
import { readFileSync, writeFileSync } from "node:fs";

const BLOCK = 128, HEADER = 44;
const macro = (name) => Number(readFileSync("aec.h", "utf8").match(`#define AEC_${name} (.*)`)[1]);
const rate = macro("RATE"), latency = macro("LATENCY");

function readWav(name) {
  const file = readFileSync(name);
  const plain = file.toString("latin1", 36, 40) === "data" && file.readUInt16LE(22) === 1 && file.readUInt16LE(34) === 16;
  if (!plain || file.readUInt32LE(24) !== rate) throw Error(`${name} must be a plain mono WAV file of 16 bits at ${rate} Hz`);
  const length = Math.min(file.readUInt32LE(40), file.length - HEADER) >> 1;
  return { file, samples: Float32Array.from({ length }, (_, n) => file.readInt16LE(HEADER + 2 * n) / 32768) };
}
const [loudspeaker, microphone] = process.argv.slice(2, 4).map(readWav);

// The object imports only functions such as exp and log, which Math has under the same names.
const { instance } = await WebAssembly.instantiate(readFileSync("aec.wasm"), { env: Math });
const aec = instance.exports;
const state = aec.memory.grow(Math.ceil((aec.aec_state_size() + 12 * BLOCK) / 65536)) * 65536;
const [x, d, error] = [0, 1, 2].map((k) => new Float32Array(aec.memory.buffer, state + aec.aec_state_size() + 4 * BLOCK * k, BLOCK));
aec.aec_init(state);

const length = microphone.samples.length, cleaned = new Float32Array(length + latency + BLOCK), began = performance.now();
for (let start = 0; start < length + latency; start += BLOCK) {
  x.fill(0).set(loudspeaker.samples.subarray(start, start + BLOCK));
  d.fill(0).set(microphone.samples.subarray(start, start + BLOCK));
  aec.aec_adapt(state, x.byteOffset, d.byteOffset, error.byteOffset, BLOCK);
  cleaned.set(error, start);
}
console.log(`times real time: ${(length / rate / ((performance.now() - began) / 1000)).toFixed(0)}`);

for (let n = 0; n < length; n++) { // the results come `latency` late
  const sample = Math.round(32768 * cleaned[n + latency]);
  microphone.file.writeInt16LE(Math.max(-32768, Math.min(32767, sample)), HEADER + 2 * n);
}
writeFileSync(process.argv[4], microphone.file);
