import { useLayoutEffect, useRef } from "react";
import { useLazyModule } from "../ui/useLazyModule";

const loadTemml = () => import("./temml");

/** Renders `tex` with Temml. The source is shown until Temml has loaded, and if it is invalid. */
export function Formula({ tex, display }: { tex: string; display: boolean }) {
  const temml = useLazyModule(loadTemml)?.default;
  const spanRef = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    if (!spanRef.current) return;
    spanRef.current.textContent = tex;
    try {
      temml?.render(tex, spanRef.current, {
        displayMode: display,
        throwOnError: true,
        maxSize: [10, 100],
      });
    } catch {
      spanRef.current.textContent = tex;
    }
  }, [temml, tex, display]);
  return (
    <span
      ref={spanRef}
      dir="ltr"
      className={display ? "formula display" : "formula"}
      tabIndex={display ? 0 : undefined}
    />
  );
}
