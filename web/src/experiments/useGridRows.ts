import { useState } from "react";
import { api, getErrorMessage, unwrapResponse } from "../api/client";
import type { operations } from "../api/schema";
import type { Schemas } from "../api/types";

type Query = NonNullable<operations["list_grid_rows"]["parameters"]["query"]>;
export type RowFilter = { show: NonNullable<Query["show"]>; tag?: string };

const BLOCK_SIZE = 40;
const PREFETCH_ROW_COUNT = 15;
const MAX_CACHED_BLOCKS = 50;
const RETRY_MS = 2000;

interface RowCache {
  blocks: Map<number, { version: string; rows: Schemas["GridRow"][] }>;
  total?: number;
  error?: string;
}

/**
 * Loads the experiment's rows that match `filter`, in blocks around the range passed to
 * `loadRange`. Only one request runs at a time, so fast scrolling does not fetch the blocks that it
 * skips. A block cached for an older `version` is still returned until its replacement has loaded.
 */
export function useGridRows(experiment_id: string, filter: RowFilter, version: string) {
  const [{ blocks, total, error }, setCache] = useState<RowCache>({ blocks: new Map() });
  const [isLoading, setIsLoading] = useState(false);

  async function loadBlock(blockIndex: number) {
    setIsLoading(true);
    try {
      const query = { ...filter, offset: blockIndex * BLOCK_SIZE, limit: BLOCK_SIZE };
      const { items, total } = await unwrapResponse(
        api.GET("/api/experiments/{experiment_id}/rows", {
          params: { path: { experiment_id }, query },
        }),
      );
      const otherBlocks = [...blocks]
        .filter(([otherIndex]) => otherIndex !== blockIndex)
        .slice(-MAX_CACHED_BLOCKS);
      setCache({ blocks: new Map(otherBlocks).set(blockIndex, { version, rows: items }), total });
    } catch (loadError) {
      setCache({ blocks, total, error: getErrorMessage(loadError) });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    setIsLoading(false);
  }

  function loadRange(firstIndex: number, lastIndex: number) {
    const requiredBlocks = [
      firstIndex,
      lastIndex,
      lastIndex + PREFETCH_ROW_COUNT,
      firstIndex - PREFETCH_ROW_COUNT,
    ]
      .filter((index) => index === 0 || (index > 0 && index < (total ?? Infinity)))
      .map((index) => Math.floor(index / BLOCK_SIZE));
    const nextBlock =
      requiredBlocks.find((blockIndex) => !blocks.has(blockIndex)) ??
      requiredBlocks.find((blockIndex) => blocks.get(blockIndex)?.version !== version);
    if (nextBlock !== undefined && !isLoading) loadBlock(nextBlock);
  }

  const getRow = (index: number) =>
    blocks.get(Math.floor(index / BLOCK_SIZE))?.rows[index % BLOCK_SIZE];
  return { total, error, getRow, loadRange };
}
