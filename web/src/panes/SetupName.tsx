import "./panes.css";
import type { ReactNode } from "react";
import type { Setup } from "../api/types";
import { getProviderName, getShortModelName } from "../models/catalogue";
import { getSetupDifferences } from "./differences";

export const formatDifference = ({ name, value }: { name: string; value: string }) =>
  `${name} ${value.length > 14 ? `${value.slice(0, 13).trimEnd()}…` : value}`;

/** Returns a minimal one-line name that distinguishes `setup` from the rest of `allSetups`. */
export function getDistinctName(setup: Setup, allSetups: Setup[]): string {
  const name = getShortModelName(setup.model_name);
  const sameNameSetups = allSetups.filter((other) => getShortModelName(other.model_name) === name);
  const sameModelSetups = sameNameSetups.filter((other) => other.model_name === setup.model_name);
  const setupDifferences =
    sameModelSetups.length > 1 ? getSetupDifferences(setup, sameModelSetups) : [];
  return [
    sameModelSetups.length < sameNameSetups.length ? setup.model_name : name,
    ...setupDifferences.map(formatDifference),
  ].join(", ");
}

/** Renders a chip for each field that is set in `setup` and differs among `allSetups`. */
export function DifferenceChips({ setup, allSetups }: { setup: Setup; allSetups: Setup[] }) {
  return getSetupDifferences(setup, allSetups).map(({ name, value, fullText }) => (
    <span key={name} className="chip difference" title={fullText}>
      {name}{" "}
      <b className="truncate" dir="auto">
        {value}
      </b>
    </span>
  ));
}

interface SetupNameProps {
  badge: string;
  setup: Setup;
  allSetups: Setup[];
  title?: string | null;
  /** Replaces the provider or model name under the title. */
  subtitle?: string;
  /** Additional chips. */
  children?: ReactNode;
}

/**
 * Renders a setup's badge, name and distinguishing fields. The pane colour is inherited from an
 * ancestor element.
 */
export function SetupName({ badge, setup, allSetups, title, subtitle, children }: SetupNameProps) {
  return (
    <div className="setup-name">
      <div className="cluster">
        <span className="pane-badge">{badge}</span>
        <bdi className="truncate" title={setup.model_name}>
          {title ?? getShortModelName(setup.model_name)}
        </bdi>
      </div>
      <div className="pane-facts">
        <span className="truncate">
          {subtitle ?? (title ? setup.model_name : getProviderName(setup.model_name))}
        </span>
        <DifferenceChips setup={setup} allSetups={allSetups} />
        {children}
      </div>
    </div>
  );
}
