const holder = document.getElementById("api");
SwaggerUIBundle({
  url: holder.dataset.document,
  domNode: holder,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  // Its default is to have another host validate the document.
  validatorUrl: null,
});
