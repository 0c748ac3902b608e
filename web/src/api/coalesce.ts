/**
 * Wraps `task` so that at most one run is in progress. Calls made during a run share a single
 * subsequent run, so no caller receives stale data.
 */
export function coalesceCalls(task: () => Promise<void>): () => Promise<void> {
  let lastRun = Promise.resolve();
  let queuedRun: Promise<void> | null = null;
  const startRun = () => {
    queuedRun = null;
    return task();
  };
  return () => {
    if (!queuedRun) lastRun = queuedRun = lastRun.then(startRun, startRun);
    return queuedRun;
  };
}
