import { CircleAlert, Info, LoaderCircle, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";

const ICONS = { info: Info, busy: LoaderCircle, warning: TriangleAlert, danger: CircleAlert };

export function Notice({
  tone = "info",
  children,
}: {
  tone?: keyof typeof ICONS;
  children: ReactNode;
}) {
  const Icon = ICONS[tone];
  return (
    <div className={`notice ${tone}`} role={tone === "danger" ? "alert" : undefined}>
      <Icon className={tone === "busy" ? "spin" : undefined} />
      <span className="grow">{children}</span>
    </div>
  );
}

/** Renders a spinner, or `error` if it is set, while `useAsyncData` has no data. */
export function LoadingState({ error }: { error?: string }) {
  return <Notice tone={error ? "danger" : "busy"}>{error ?? "Loading"}</Notice>;
}

export function EmptyState({
  title,
  text,
  children,
}: {
  title: string;
  text: string;
  children?: ReactNode;
}) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{text}</p>
      {children}
    </div>
  );
}
