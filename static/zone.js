// A request does not say which time zone the device is in, so this tells the server.
document.cookie = `capyweb_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; samesite=lax`;
