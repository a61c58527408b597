// Fetches a page, or a part of one, in the background. The header keeps the server from counting that as a visit.

export class LoggedOut extends Error {}

export async function fetchPage(url) {
  const response = await fetch(url, { headers: { "X-Requested-With": "fetch" } });
  if (response.redirected) throw new LoggedOut();
  if (!response.ok) throw new Error(response.statusText);
  return response.status === 204 ? null : new DOMParser().parseFromString(await response.text(), "text/html");
}
