// Times a call whose inputs are on the device.

/** Long enough to hide the round trip to the browser's GPU process. */
const LEAST_MILLISECONDS = 100;

/** @param {() => Promise<unknown>} work */
async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * The time of one call. A short one is timed in a submission of many.
 * @param {import("../pkg/src/api.js").Engine} engine
 * @param {import("./problem.js").Problem} problem
 * @param {import("../pkg/src/api.js").RunOptions} options
 */
export async function millisecondsOf(engine, { description, arrays }, options) {
  const { device } = engine;
  // The library reads the slopes on the host.
  const { alibi_slopes, ...inputs } = arrays;
  const owned = { output: engine.allocate({ shape: arrays.q.shape }) };
  let plan;
  try {
    for (const [name, array] of Object.entries(inputs)) Object.assign(owned, { [name]: engine.upload(array) });
    const tensors = { ...owned, alibi_slopes };
    const planned = (plan = await engine.plan(description, tensors));
    // The first run pays for what a driver prepares only once.
    await planned.run(tensors, options);
    let [calls, elapsed] = [1, await timed(() => planned.run(tensors, options))];
    while (elapsed < LEAST_MILLISECONDS) {
      options.signal?.throwIfAborted();
      calls *= 2;
      const encoder = device.createCommandEncoder();
      const [first] = Array.from({ length: calls }, () => planned.encode(encoder, tensors));
      const commands = encoder.finish();
      elapsed = await timed(() => {
        device.queue.submit([commands]);
        return device.queue.onSubmittedWorkDone();
      });
      // A lost device is done at once, and that is no time.
      await first.accepted;
    }
    return elapsed / calls;
  } finally {
    plan?.destroy();
    Object.values(owned).forEach((tensor) => tensor.destroy());
  }
}
