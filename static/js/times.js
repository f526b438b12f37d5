// The server writes times in UTC. This shows them in the viewer's zone, and keeps the running ones running.

const format = (options) => new Intl.DateTimeFormat(undefined, options);
const clock = format({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const exact = format({ timeStyle: "medium", hourCycle: "h23" });
const day = format({ month: "short", day: "numeric" });
const full = format({ dateStyle: "full", timeStyle: "long" });

// A viewer's clock may be wrong, and elapsed time should not be.
const skew = Date.parse(document.body.dataset.now) - Date.now() || 0;
const now = () => Date.now() + (Math.abs(skew) > 5000 ? skew : 0);

function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours >= 48) return `${Math.floor(hours / 24)}d`;
  return hours ? `${hours}h ${minutes}m` : minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

function relative(moment) {
  const gap = now() - moment;
  if (Math.abs(gap) < 60000) return gap < -2000 ? `in ${duration(-gap)}` : "just now";
  const rough = duration(Math.abs(gap)).split(" ")[0];
  return gap < 0 ? `in ${rough}` : `${rough} ago`;
}

const styles = {
  date: (moment) => `${day.format(moment)}, ${clock.format(moment)}`,
  exact: (moment) => exact.format(moment),
  elapsed: (moment) => duration(now() - moment),
  relative,
};

export function showTimes(root, selector = "time[data-style]") {
  for (const element of root.querySelectorAll(selector)) {
    const moment = new Date(element.dateTime);
    const text = styles[element.dataset.style](moment);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= full.format(moment);
  }
}

showTimes(document);
setInterval(() => showTimes(document, "[data-style=elapsed], [data-style=relative]"), 1000);

// Charts are cut into days on the server, which therefore needs the zone as well.
export const zone = full.resolvedOptions().timeZone;
document.cookie = `zone=${zone}; path=/; max-age=31536000; samesite=lax`;
