const createNumberFormatter = (options: Intl.NumberFormatOptions) => {
  let formatter: Intl.NumberFormat | undefined;
  return (value: number) => {
    formatter ??= new Intl.NumberFormat("en", options);
    return formatter.format(value);
  };
};

const formatThreeDigits = createNumberFormatter({ maximumSignificantDigits: 3 });
const formatTwoDigits = createNumberFormatter({ maximumSignificantDigits: 2 });
export const formatCount = createNumberFormatter({ maximumFractionDigits: 0 });
export const formatCompact = createNumberFormatter({ notation: "compact" });

export const formatDuration = (ms: number) =>
  ms < 999.5 ? `${formatCount(ms)} ms` : `${formatThreeDigits(ms / 1000)} s`;
export const formatRate = (perSecond: number) =>
  (perSecond < 10 ? formatTwoDigits : formatCount)(perSecond);
export const formatDollars = (usd: number) =>
  `$${usd < 0.0995 ? formatTwoDigits(usd) : usd.toFixed(2)}`;
export const formatPlural = (count: number, noun: string) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatBytes(size: number): string {
  const roundedSize = Number(size.toPrecision(3));
  const power = Math.min(3, Math.floor(Math.log10(roundedSize || 1) / 3));
  return `${formatThreeDigits(size / 1000 ** power)} ${["B", "KB", "MB", "GB"][power]}`;
}

export const formatPercent = (fraction: number) => `${Math.round(100 * fraction)}%`;

export const getAnswerLetter = (index: number) => String.fromCharCode(65 + index);
