// The local console's token. It moves from the address to the browser's storage, so that reloads,
// bookmarks and other tabs work without holding it. Unlike a cookie, storage belongs to one port.

const NAME = "lakefall-token";
const address = new URL(location);
// In Azure, a bearer token that a link had planted would displace the sign-in.
const isLocal = ["127.0.0.1", "localhost"].includes(address.hostname);
const given = isLocal && address.searchParams.get("token");
const kept = given && attempt(() => keep(given));

if (kept) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

export function authorization() {
  const token = given && !kept ? given : attempt(() => localStorage.getItem(NAME));
  return token ? { Authorization: `Bearer ${token}` } : {};
}

function keep(token) {
  localStorage.setItem(NAME, token);
  return true;
}

// A browser may forbid storage. The token then stays in the address.
function attempt(useStorage) {
  try {
    return useStorage();
  } catch {
    return null;
  }
}
