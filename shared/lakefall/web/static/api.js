// Calls the HTTP API. A failure is thrown with the server's explanation as its message.

import { authorization } from "./token.js";

export const get = (route, parameters = {}) => call(`${route}?${toQuery(parameters)}`);

export const send = (method, route, body) =>
  call(route, {
    method,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export function toQuery(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, given]) =>
    [given].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => value));
}

async function call(url, options = {}) {
  const headers = { ...options.headers, ...authorization() };
  const response = await fetch(`api/${url}`, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.detail ?? `The server answered ${response.status}.`);
  return body;
}
