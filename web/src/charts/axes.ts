import { scaleLinear, scaleLog } from "d3-scale";

export interface Axis {
  scale: (value: number) => number;
  ticks: number[];
  isLog?: boolean;
}

export function createLinearAxis(
  values: number[],
  range: [number, number],
  tickCount: number,
): Axis {
  const scale = scaleLinear([Math.min(...values), Math.max(...values)], range);
  return { scale, ticks: scale.ticks(tickCount) };
}

/**
 * Creates a linear axis from zero, or a logarithmic axis if the positive `values` differ by a
 * factor of 30 or more. A logarithmic axis plots zero one decade below its lowest power of ten.
 */
export function createAutoScaleAxis(
  values: number[],
  range: [number, number],
  tickCount: number,
): Axis {
  const positiveValues = values.filter((value) => value > 0);
  const [min, max] = [Math.min(...positiveValues), Math.max(...positiveValues)];
  if (max < 30 * min) return createLinearAxis([0, max * 1.08], range, tickCount);
  const hasZero = positiveValues.length < values.length;
  const minExponent = Math.floor(Math.log10(min)) - Number(hasZero);
  const maxExponent = Math.ceil(Math.log10(max));
  const scale = scaleLog([10 ** minExponent, 10 ** maxExponent], range);
  const exponentStep = Math.ceil((maxExponent - minExponent) / tickCount);
  const powers = Array.from(
    { length: Math.floor((maxExponent - minExponent) / exponentStep) + 1 },
    (_, step) => (step === 0 && hasZero ? 0 : 10 ** (minExponent + step * exponentStep)),
  );
  return { scale: (value) => (value > 0 ? scale(value) : range[0]), ticks: powers, isLog: true };
}

const CHARACTER_WIDTH = 7;
const LABEL_GAP = 10;

/** Returns evenly spaced ticks of a horizontal `axis`, whose labels neither overlap nor overflow. */
export function selectLabelledTicks(axis: Axis, format: (value: number) => string, width: number) {
  const labels = axis.ticks.map((tick) => {
    const [x, halfWidth] = [axis.scale(tick), (CHARACTER_WIDTH * format(tick).length) / 2];
    return { tick, left: x - halfWidth, right: x + halfWidth };
  });
  for (let step = 1; ; step++) {
    const selected = labels.filter(({ right }, index) => index % step === 0 && right <= width);
    if (
      selected.every(
        ({ left }, index) => left >= (selected[index - 1]?.right ?? -Infinity) + LABEL_GAP,
      )
    )
      return selected.map(({ tick }) => tick);
  }
}
