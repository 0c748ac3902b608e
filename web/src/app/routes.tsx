import type { ReactNode } from "react";
import { lazy } from "react";
import { SessionPage } from "../sessions/SessionPage";

const SettingsPage = lazy(() => import("../settings/SettingsPage"));
const LibraryPage = lazy(() => import("../library/LibraryPage"));
const UsagePage = lazy(() => import("../usage/UsagePage"));
const RankingPage = lazy(() => import("../ranking/RankingPage"));
const ExperimentListPage = lazy(() => import("../experiments/ExperimentListPage"));
const NewExperimentPage = lazy(() => import("../experiments/NewExperimentPage"));
const ExperimentPage = lazy(() => import("../experiments/ExperimentPage"));
const QueuePage = lazy(() => import("../queue/QueuePage"));
const AccountPage = lazy(() => import("../account/AccountPage"));
const TeamPage = lazy(() => import("../account/TeamPage"));
const StartPage = lazy(() => import("../start/StartPage"));

/** The first matching route is rendered. Each path must also be one of the server's page routes. */
const ROUTES: [RegExp, (...params: string[]) => ReactNode][] = [
  [/^\/s\/([^/]+)$/, (id) => <SessionPage key={id} id={id.toLowerCase()} />],
  [/^\/settings$/, () => <SettingsPage />],
  [/^\/usage$/, () => <UsagePage />],
  [/^\/library$/, () => <LibraryPage />],
  [/^\/ranking$/, () => <RankingPage />],
  [/^\/experiments$/, () => <ExperimentListPage />],
  [/^\/experiments\/new$/, () => <NewExperimentPage />],
  [/^\/experiments\/([^/]+)$/, (id) => <ExperimentPage id={id} />],
  [/^\/experiments\/([^/]+)\/vote$/, (id) => <QueuePage key={id} id={id} />],
  [/^\/account$/, () => <AccountPage />],
  [/^\/team$/, () => <TeamPage />],
];

export function renderRoute(path: string): ReactNode {
  for (const [pattern, render] of ROUTES) {
    const match = pattern.exec(path);
    if (match) return render(...match.slice(1));
  }
  return <StartPage />;
}
