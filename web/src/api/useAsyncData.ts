import { useCallback, useEffect, useRef, useState } from "react";
import { getErrorMessage } from "./client";

/**
 * Calls `load` on mount and whenever it changes, so `load` must have a stable identity. Returns the
 * `data` or `error` message of the latest request, and a `reload` function.
 */
export function useAsyncData<T>(load: () => Promise<T>) {
  const [state, setState] = useState<{ data?: T; error?: string }>({});
  const latestRequestRef = useRef<Promise<T>>(null);
  const reload = useCallback(() => {
    const request = load();
    latestRequestRef.current = request;
    return request
      .then(
        (data) => ({ data }),
        (error) => ({ error: getErrorMessage(error) }),
      )
      .then((result) => {
        if (latestRequestRef.current === request) setState(result);
      });
  }, [load]);
  useEffect(() => void reload(), [reload]);
  return { ...state, reload };
}
