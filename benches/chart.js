// Draws docs/speed.svg from the first table of peers in docs/performance.md.

import { readFileSync, writeFileSync } from "node:fs";

const page = readFileSync(new URL("../docs/performance.md", import.meta.url), "utf8");
const rows = [...page.matchAll(/^\| on \| (\S+) \| ([\d.]+) \| ([\d,]+) [^|]*\| ([^|]*) \|/gm)];
const SERIES = { logitwise: "#4f46e5", "llama.cpp": "#8b8fa3", candle: "#c9ccd8" };
const [LEFT, DECADE, BAR, GROUP, TOP] = [84, 140, 15, 66, 64];
const bottom = TOP + GROUP * rows.length - 10;

/** @param {number} time */
const x = (time) => Math.round(LEFT + DECADE * Math.log10(time));
/** @param {number} left @param {number} y @param {string} content @param {string} more */
const text = (left, y, content, more = "") => `<text x="${left}" y="${y}" ${more}>${content}</text>`;

const axis = [1, 10, 100, 1000, 10_000].flatMap((time) => [
  `<path d="M${x(time)} ${TOP - 6}V${bottom}" stroke="#e4e4ea"/>`,
  text(x(time), bottom + 16, time.toLocaleString("en"), 'text-anchor="middle"'),
]);
const legend = Object.entries(SERIES).flatMap(([name, colour], at) => [
  `<rect x="${LEFT + 110 * at}" y="36" width="11" height="11" fill="${colour}"/>`,
  text(LEFT + 110 * at + 16, 46, name),
]);
const bars = rows.flatMap(([, name = "", ...cells], group) => [
  text(LEFT - 10, TOP + GROUP * group + 28, name, 'text-anchor="end"'),
  ...Object.values(SERIES).map((colour, at) => {
    const [y, time] = [TOP + GROUP * group + (BAR + 1) * at, Number.parseFloat(cells[at]?.replace(",", "") ?? "")];
    if (Number.isNaN(time)) return text(LEFT + 6, y + 12, "lacks it");
    const bar = `<rect x="${LEFT}" y="${y}" width="${x(time) - LEFT}" height="${BAR}" fill="${colour}"/>`;
    return bar + text(x(time) + 6, y + 12, time.toLocaleString("en"));
  }),
]);
const title = "Microseconds a step at 151,936 tokens, with penalties (logarithmic)";
writeFileSync(
  new URL("../docs/speed.svg", import.meta.url),
  [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 ${bottom + 28}" width="700" font-family="sans-serif" font-size="12" fill="#1c1c24">`,
    `<title>${title}</title><rect width="100%" height="100%" fill="#fff"/>`,
    text(LEFT, 22, title, 'font-size="14" font-weight="bold"'),
    ...axis,
    ...legend,
    ...bars,
    "</svg>\n",
  ].join("\n"),
);
