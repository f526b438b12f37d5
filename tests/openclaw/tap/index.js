// A second plugin for the real gateway. It writes down what the bridge sends and how long it waits,
// and can play somebody else's outgoing filter.

import { appendFileSync } from "node:fs";

function tap(link, file) {
  const [tell, ask] = [link.tell.bind(link), link.ask.bind(link)];
  let seq = 0;
  link.tell = (record, options) => {
    appendFileSync(file, `${JSON.stringify({ boot: link.boot, seq: ++seq, at: Date.now(), ...record })}\n`);
    tell(record, options);
  };
  link.ask = async (record) => {
    const began = performance.now();
    const answer = await ask(record);
    appendFileSync(`${file}.waits`, `${JSON.stringify([record.hook, performance.now() - began])}\n`);
    return answer;
  };
}

export default {
  id: "tap",
  name: "tap",
  register(api) {
    const { file, censor } = api.pluginConfig;
    api.registerService({
      id: "tap",
      start() {
        const link = globalThis[Symbol.for("openclaw-web.bridge.1")]?.link;
        if (link && !Object.hasOwn(link, "tell")) tap(link, file);
      },
    });
    if (censor) api.on("message_sending", ({ content }) => ({ content: content.replaceAll(censor, "[censored]") }));
  },
};
