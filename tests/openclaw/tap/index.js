// A second plugin for the real gateway. It writes down what the bridge sends and how long it waits,
// and can play somebody else's outgoing filter.

import { appendFileSync } from "node:fs";

const BRIDGE = Symbol.for("openclaw-web.bridge.2");

function tap(link, file) {
  const tell = link.tell.bind(link);
  let seq = 0;
  link.tell = (record, options) => {
    appendFileSync(file, `${JSON.stringify({ boot: link.boot, seq: ++seq, at: Date.now(), ...record })}\n`);
    tell(record, options);
  };
}

/** Handlers run in order of priority, so one on each side of the bridge's measures it. */
function time(api, hook, priority, file) {
  let began;
  const write = () => appendFileSync(file, `${JSON.stringify([hook, performance.now() - began])}\n`);
  api.on(hook, () => void (began = performance.now()), { priority: priority + 1 });
  api.on(hook, write, { priority: priority - 1 });
}

export default {
  id: "tap",
  name: "tap",
  register(api) {
    const { file, censor } = api.pluginConfig;
    // The bridge may be loaded before us, or at any time after.
    let shared = globalThis[BRIDGE];
    const set = (value) => (shared = value) && !Object.hasOwn(shared.link, "tell") && tap(shared.link, file);
    Object.defineProperty(globalThis, BRIDGE, { configurable: true, get: () => shared, set });
    set(shared);
    if (api.config.plugins.entries["openclaw-web"]) {
      time(api, "before_prompt_build", 0, `${file}.waits`);
      time(api, "reply_payload_sending", -1_000_000, `${file}.waits`);
    }
    if (censor) api.on("message_sending", ({ content }) => ({ content: content.replaceAll(censor, "[censored]") }));
  },
};
