// Spins in spinLeaf, called by spinCaller: for the milliseconds given to node, or for ever in a page.
function spinLeaf(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += Math.sqrt(i);
  return sum;
}

// CPU time where there is a way to read it, so that the shape is the same under any load.
const now = globalThis.process ? () => globalThis.process.cpuUsage().user / 1000 : Date.now;

function spinCaller(ms) {
  let sum = 0;
  for (const end = now() + ms; now() < end; ) sum += spinLeaf(1e6);
  return sum;
}

if (globalThis.process) spinCaller(Number(globalThis.process.argv[2]));
else globalThis.setInterval(() => spinCaller(50), 0);
