const root = document.getElementById("docs");

SwaggerUIBundle({ domNode: root, url: root.dataset.schema, validatorUrl: null });
