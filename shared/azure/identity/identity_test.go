package identity

import (
	"os"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sexton/shared/core/fault"
	"sexton/shared/testbed/entra"
)

// setenv takes "" for not set, which the SDK tells apart.
func setenv(t *testing.T, name, value string) {
	if t.Setenv(name, value); value == "" {
		require.NoError(t, os.Unsetenv(name))
	}
}

func TestAWorkloadSignsInWithTheServicesOwnClientID(t *testing.T) {
	issuer, err := entra.Start(t.TempDir(), time.Hour)
	require.NoError(t, err)
	t.Cleanup(issuer.Close)
	authority, err := issuer.StartAuthority("pod", "own")
	require.NoError(t, err)
	t.Cleanup(authority.Close)
	for _, name := range []string{"IDENTITY_ENDPOINT", "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_USERNAME", "PATH"} {
		setenv(t, name, "")
	}
	for name, value := range authority.Settings("pod") {
		setenv(t, name, value)
	}
	signIn := func(clientID string) (string, error) {
		credential := DefaultWith(clientID, azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: issuer.Client()}})
		token, err := credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		grant, _ := issuer.Grant(token.Token)
		return grant.ClientID, err
	}
	for _, named := range []string{"", "WorkloadIdentityCredential", "workloadidentitycredential"} {
		setenv(t, "AZURE_TOKEN_CREDENTIALS", named)
		for clientID, want := range map[string]string{"": "pod", "own": "own"} {
			got, err := signIn(clientID)
			require.NoError(t, err, named)
			assert.Equal(t, want, got, named)
		}
		_, err = signIn("untrusted")
		assert.True(t, fault.Is(err, fault.NoToken), "the pod's identity must not stand in for one that is refused")
	}
}

// These credentials are only built: asked for a token, they could call the instance metadata service.
func TestAClientIDIsNotLeftToTheSDKsDefaultChain(t *testing.T) {
	setenv(t, "IDENTITY_ENDPOINT", "")
	for named, want := range map[string]azcore.TokenCredential{
		"ManagedIdentityCredential": &azidentity.ManagedIdentityCredential{},
		"prod":                      &azidentity.ChainedTokenCredential{},
		"AzureCLICredential":        &azidentity.DefaultAzureCredential{},
	} {
		setenv(t, "AZURE_TOKEN_CREDENTIALS", named)
		credential, err := choose("own", azidentity.DefaultAzureCredentialOptions{})
		require.NoError(t, err, named)
		assert.IsType(t, want, credential, named)
	}
}
