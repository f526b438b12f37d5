// A sign-in in another tab replaces the CSRF cookie, and the token that this page came with no longer matches it.

document.addEventListener("submit", ({ target }) => {
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  const field = target.elements.csrfmiddlewaretoken;
  if (token && field) field.value = token;
});
