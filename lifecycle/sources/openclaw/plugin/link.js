// The way to the service: records in order, a bounded backlog while it is away, and a held socket.

import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";

const PATIENCE_MS = 1000;
const RETRY_MS = 1000;
const REQUEST_MS = 15_000;
const PING_MS = 10_000;
const BATCH = { records: 200, bytes: 2 << 20 };
const BACKLOG = { records: 10_000, bytes: 16 << 20 };

const later = (action, ms) => setTimeout(action, ms).unref();

export class Link {
  boot = randomUUID();
  #seq = 0;
  #queue = [];
  #bytes = 0;
  #sending = false;
  #fault = "";
  #late = 0;
  #socket;
  #url;
  #headers;
  #log;
  #client;
  #agent;

  configure({ url, token }, log) {
    const address = `${url.replace(/\/+$/, "")}/`;
    if (address !== this.#url) {
      this.#socket?.close(); // and so it reopens at the new address
      this.#client = address.startsWith("https:") ? https : http;
      // An agent of our own keeps the connection warm, and keeps clear of the gateway's proxy settings.
      this.#agent = new this.#client.Agent({ keepAlive: true, timeout: 4000 });
    }
    this.#url = address;
    this.#headers = { authorization: `Bearer ${token}` };
    this.#log = log;
  }

  /** Queue a record. An `expendable` one is the first to go when the backlog is full. */
  tell(record, { expendable = false, settle } = {}) {
    const seq = ++this.#seq;
    const json = JSON.stringify({ seq, at: Date.now(), ...record }, wellFormed);
    const bytes = Buffer.byteLength(json);
    this.#queue.push({ seq, json, bytes, expendable, settle });
    this.#bytes += bytes;
    while (this.#queue.length > BACKLOG.records || this.#bytes > BACKLOG.bytes) {
      const index = Math.max(0, this.#queue.findIndex((entry) => entry.expendable));
      this.#bytes -= this.#queue.splice(index, 1)[0].bytes;
    }
    if (this.#sending) return;
    this.#sending = true;
    queueMicrotask(() => this.#drain());
  }

  /** Queue a record and wait for the service's answer to it: undefined if there is none, or none in time. */
  ask(record, options) {
    return new Promise((settle) => {
      this.tell(record, { ...options, settle });
      // Once it has kept us waiting, we do not wait again until it has caught up.
      if (this.#fault || this.#late >= this.#queue[0]?.seq) return settle();
      const seq = this.#seq;
      later(() => {
        this.#late = seq;
        settle();
      }, PATIENCE_MS);
    });
  }

  /** Hold a socket open until `release`. The system closes it if we die, which silence alone could not show. */
  hold(onOpen) {
    if (this.#socket || !globalThis.WebSocket) return;
    const address = `${this.#url.replace(/^http/, "ws")}ws/v1/presence?boot=${this.boot}`;
    const socket = (this.#socket = new WebSocket(address, { headers: this.#headers }));
    const ping = setInterval(() => socket.readyState === WebSocket.OPEN && socket.send("."), PING_MS).unref();
    const reopen = () => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      this.hold(onOpen);
    };
    socket.onopen = onOpen;
    socket.onerror = socket.onclose = () => {
      clearInterval(ping);
      later(reopen, RETRY_MS);
    };
  }

  /** The plugin has been removed. */
  release() {
    this.#socket?.close();
    this.#socket = undefined;
    [this.#queue, this.#bytes] = [[], 0];
  }

  async #drain() {
    while (this.#queue.length) {
      const batch = this.#nextBatch();
      let answers;
      try {
        answers = await this.#post(batch);
      } catch (error) {
        // One retry is silent and immediate, because a kept connection may have closed just as we used it.
        if (error.stale) continue;
        if (this.#fault !== error.message) this.#log.warn(`openclaw-web is not taking events: ${error.message}`);
        this.#fault = error.message;
        for (const entry of this.#queue) entry.settle?.();
        later(() => this.#drain(), RETRY_MS);
        return;
      }
      if (this.#fault) this.#log.info("openclaw-web is taking events again");
      this.#fault = "";
      const last = batch.at(-1).seq;
      while (this.#queue[0]?.seq <= last) this.#bytes -= this.#queue.shift().bytes;
      for (const entry of batch) entry.settle?.(answers[entry.seq]);
    }
    this.#sending = false;
  }

  #nextBatch() {
    let bytes = 0;
    const fits = (entry, index) => (bytes += entry.bytes) <= BATCH.bytes || index === 0;
    return this.#queue.slice(0, BATCH.records).filter(fits);
  }

  #post(batch) {
    return new Promise((resolve, reject) => {
      const headers = { ...this.#headers, "content-type": "application/json" };
      const options = { method: "POST", agent: this.#agent, headers, timeout: REQUEST_MS };
      const request = this.#client.request(`${this.#url}api/v1/openclaw/records`, options, async (response) => {
        try {
          const body = Buffer.concat(await response.toArray());
          const status = response.statusCode;
          if (status === 200) return resolve(JSON.parse(body).answers ?? {});
          if (status !== 413) throw new Error(`HTTP ${status}${HINTS[status] ?? ""}`);
          // Sending it again would block everything behind it for ever.
          this.#log.warn(`openclaw-web refused ${batch.length} events as too large`);
          resolve({});
        } catch (error) {
          reject(error);
        }
      });
      request.on("timeout", () => request.destroy(new Error("no response")));
      request.on("error", (error) => {
        reject(Object.assign(error, { stale: request.reusedSocket && error.code === "ECONNRESET" }));
      });
      request.end(`{"boot":"${this.boot}","records":[${batch.map((entry) => entry.json).join(",")}]}`);
    });
  }
}

const RECONNECT = ". Run `openclaw-web connect openclaw` again.";
const HINTS = { 400: RECONNECT, 401: RECONNECT, 403: RECONNECT };

// Cutting text can split an emoji, and no database stores half of one, or a NUL.
function wellFormed(_key, value) {
  return typeof value === "string" ? value.toWellFormed().replaceAll("\0", "") : (value ?? undefined);
}
