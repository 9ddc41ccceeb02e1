// Spins in spinLeaf, called by spinCaller: for the milliseconds of CPU time given to node, or for
// about two seconds' worth of rounds in a page. So the shape is the same under any load.
function spinLeaf(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += Math.sqrt(i);
  return sum;
}

function spinCaller(isDone) {
  let sum = 0;
  for (let round = 0; !isDone(round); round++) sum += spinLeaf(1e6);
  return sum;
}

const node = globalThis.process;
if (node) {
  const endUs = node.cpuUsage().user + 1000 * Number(node.argv[2]);
  spinCaller(() => node.cpuUsage().user >= endUs);
} else {
  globalThis.sum = spinCaller(round => round >= 1000);
  // A renderer ends without writing the last block of its jitdump. This code fills that block.
  for (let i = 0; i < 100; i++) new Function(`return ${i}`)();
}
