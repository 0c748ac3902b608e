import "./settings.css";
import { useCallback, useEffect, useRef } from "react";
import { api, unwrapResponse } from "../api/client";
import { useAsyncData } from "../api/useAsyncData";
import { TopBar } from "../app/TopBar";
import { reloadModels } from "../models/catalogue";
import { LoadingState } from "../ui/Notice";
import { ModelsSection } from "./ModelsSection";
import { ProvidersSection } from "./ProvidersSection";

async function loadSettings(cached: boolean) {
  // Models are requested before providers, because listing models is what detects provider errors.
  const query = { all: true, cached };
  const models = await unwrapResponse(api.GET("/api/models", { params: { query } }));
  return { models, connections: await unwrapResponse(api.GET("/api/providers")) };
}

export default function SettingsPage() {
  const isPollingRef = useRef(false);
  const { data, error, reload } = useAsyncData(
    useCallback(() => loadSettings(isPollingRef.current), []),
  );
  useEffect(() => {
    if (!data?.models.refreshing) return;
    isPollingRef.current = true;
    const timer = setTimeout(reload, 1000);
    return () => clearTimeout(timer);
  }, [data, reload]);
  async function handleChange() {
    isPollingRef.current = false;
    await reload();
    void reloadModels();
  }
  return (
    <>
      <TopBar title="Settings" />
      <div className="page settings">
        {data ? (
          <>
            <ProvidersSection {...data} onChange={handleChange} />
            <ModelsSection {...data} onChange={handleChange} />
          </>
        ) : (
          <LoadingState error={error} />
        )}
      </div>
    </>
  );
}
