// The certified `oidc-provider`, with a client for an EHR and one for the pages. Its own
// development form signs anyone in.
import Provider from "oidc-provider";

const [port, callback = "http://127.0.0.1/unused"] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "ehr",
      client_secret: "test",
      grant_types: ["client_credentials"],
      redirect_uris: [],
      response_types: [],
    },
    { client_id: "pages", client_secret: "a secret: with signs", redirect_uris: [callback] },
  ],
  extraTokenClaims: (_, token) => ({
    realm_access: { roles: [token.accountId ? "Board" : "EHR systems"] },
  }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, resource) => ({ scope: "opinions", audience: resource, accessTokenFormat: "jwt" }),
    },
  },
});
provider.listen(Number(port), "127.0.0.1");
