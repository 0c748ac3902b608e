import { useEffect, useEffectEvent } from "react";

/** Calls `onDrop` with files dropped anywhere on the page, and stops the browser opening them. */
export function useDroppedFiles(onDrop: (files: File[]) => unknown) {
  const handleDragEvent = useEffectEvent((event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") onDrop([...event.dataTransfer.files]);
  });
  useEffect(() => {
    const controller = new AbortController();
    for (const type of ["dragover", "drop"] as const)
      addEventListener(type, (event) => handleDragEvent(event), controller);
    return () => controller.abort();
  }, []);
}
