package scheduler

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"sexton/shared/azure/identity"
	"sexton/shared/core/config"
	"sexton/shared/core/digest"
)

// The settings, named as in a Durable Functions app.
const (
	ConnectionSetting = "DURABLE_TASK_SCHEDULER_CONNECTION_STRING"
	TaskHubSetting    = "TASKHUB_NAME"
)

// SettingNames lists the settings that [ReadSettings] reads.
var SettingNames = []string{ConnectionSetting, TaskHubSetting, regionSetting}

// regionSetting is set by Azure itself in a Functions app.
const regionSetting = "REGION_NAME"

const authentications = "None, DefaultAzure, ManagedIdentity, WorkloadIdentity, Environment, AzureCLI, AzurePowerShell or InteractiveBrowser"

var (
	hubName  = regexp.MustCompile(`^[!-~]{1,256}$`)
	hostName = regexp.MustCompile(`^[a-z0-9._:-]+$`)
)

// Settings is the way to one task hub.
type Settings struct {
	TaskHub string
	address string // host:port
	tls     bool
	// credential is nil for Authentication=None.
	credential azcore.TokenCredential
	scope      string
}

// HubID stands for the scheduler and task hub in messages, since the keys of
// two hubs' rows can collide.
func (s Settings) HubID() string {
	return digest.V1(s.address + "/" + strings.ToLower(s.TaskHub))
}

// ReadSettings reads the connection string and the task hub.
func ReadSettings(r *config.Reader) Settings {
	fields, wellFormed := r.ConnectionString(ConnectionSetting)
	if !r.Has(ConnectionSetting) {
		r.Reject(ConnectionSetting, "is not set; copy it from the Durable app, such as Endpoint=https://NAME.REGION.durabletask.io;Authentication=DefaultAzure")
	}
	settings := Settings{
		TaskHub: r.String(TaskHubSetting, fields.Get("TaskHub")),
		scope:   strings.TrimSuffix(strings.TrimRight(cmp.Or(fields.Get("ResourceId"), audienceOf(r.String(regionSetting, ""))), "/"), "/.default") + "/.default",
	}
	inString := fields.Get("TaskHub")
	switch {
	case settings.TaskHub == "":
		r.Reject(TaskHubSetting, "is not set; set it to the task hub's name, or add TaskHub= to the connection string")
	case inString != "" && !strings.EqualFold(inString, settings.TaskHub):
		r.Reject(TaskHubSetting, "and TaskHub in "+ConnectionSetting+" name different hubs; remove one")
	case !hubName.MatchString(settings.TaskHub):
		r.Reject(TaskHubSetting, "must be a task hub's name, in ASCII and without spaces")
	}
	if !wellFormed {
		return settings
	}
	var endpointErr, credentialErr error
	if settings.address, settings.tls, endpointErr = parseEndpoint(fields.Get("Endpoint")); endpointErr != nil {
		r.Reject(ConnectionSetting, endpointErr.Error())
	}
	if settings.credential, credentialErr = credentialOf(fields); credentialErr != nil {
		r.Reject(ConnectionSetting, credentialErr.Error())
	}
	if endpointErr == nil && settings.credential != nil && !settings.tls {
		r.Reject(ConnectionSetting, "would send a token in plain text; use an https endpoint, or Authentication=None for an emulator")
	}
	return settings
}

// audienceOf picks a token's audience as Microsoft's SDKs do.
func audienceOf(region string) string {
	// App Service writes a region as "USGov Virginia" or "US DoD East".
	region = strings.ToLower(strings.ReplaceAll(region, " ", ""))
	if strings.HasPrefix(region, "usgov") || strings.HasPrefix(region, "usdod") {
		return "https://durabletask.azure.us"
	}
	return "https://durabletask.io"
}

func parseEndpoint(endpoint string) (address string, tls bool, err error) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	parsed, err := url.Parse(strings.ToLower(endpoint))
	if err != nil || !hostName.MatchString(parsed.Hostname()) || parsed.User != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return "", false, errors.New("needs an Endpoint such as https://NAME.REGION.durabletask.io")
	}
	port := cmp.Or(parsed.Port(), map[string]string{"https": "443", "http": "80"}[parsed.Scheme])
	return net.JoinHostPort(parsed.Hostname(), port), parsed.Scheme == "https", nil
}

func credentialOf(fields config.ConnectionString) (azcore.TokenCredential, error) {
	clientID, tenantID := fields.Get("ClientID"), fields.Get("TenantId")
	tenants := strings.Fields(strings.ReplaceAll(fields.Get("AdditionallyAllowedTenants"), ",", " "))
	client := azcore.ClientOptions{Cloud: cloud.Configuration{ActiveDirectoryAuthorityHost: fields.Get("AuthorityHost")}}
	var build func() (azcore.TokenCredential, error)
	switch strings.ToLower(strings.ReplaceAll(fields.Get("Authentication"), " ", "")) {
	case "none":
		return nil, nil
	case "defaultazure":
		return identity.DefaultWith(clientID, azidentity.DefaultAzureCredentialOptions{
			ClientOptions: client, TenantID: tenantID, AdditionallyAllowedTenants: tenants,
		}), nil
	case "managedidentity":
		build = func() (azcore.TokenCredential, error) { return identity.Managed(clientID) }
	case "workloadidentity":
		build = func() (azcore.TokenCredential, error) {
			return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
				ClientOptions: client, ClientID: clientID, TenantID: tenantID,
				TokenFilePath: fields.Get("TokenFilePath"), AdditionallyAllowedTenants: tenants,
			})
		}
	case "environment":
		build = func() (azcore.TokenCredential, error) {
			return azidentity.NewEnvironmentCredential(&azidentity.EnvironmentCredentialOptions{ClientOptions: client})
		}
	case "azurecli":
		build = func() (azcore.TokenCredential, error) {
			return azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: tenantID, AdditionallyAllowedTenants: tenants})
		}
	case "azurepowershell":
		build = func() (azcore.TokenCredential, error) {
			return azidentity.NewAzurePowerShellCredential(&azidentity.AzurePowerShellCredentialOptions{TenantID: tenantID, AdditionallyAllowedTenants: tenants})
		}
	case "interactivebrowser":
		build = func() (azcore.TokenCredential, error) {
			return azidentity.NewInteractiveBrowserCredential(&azidentity.InteractiveBrowserCredentialOptions{
				ClientOptions: client, ClientID: clientID, TenantID: tenantID, AdditionallyAllowedTenants: tenants,
			})
		}
	default:
		return nil, errors.New("needs Authentication= with one of " + authentications)
	}
	return identity.Lazy(build), nil
}
