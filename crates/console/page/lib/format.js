// Figures in words.

/**
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(ms, 0)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  return ms < 7_200_000 ? `${Math.floor(ms / 60_000)} min` : `${Math.floor(ms / 3_600_000)} h`;
}

const TIME = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DATE_AND_TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/**
 * @param {string | number} time
 * @returns {string}
 */
export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE_AND_TIME).format(date);
}

/**
 * @param {number} amount
 * @returns {string}
 */
export function dollars(amount) {
  return `$${amount.toFixed(amount < 10 ? 4 : 2)}`;
}
