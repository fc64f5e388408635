package bus

import (
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"sexton/shared/azure/identity"
	"sexton/shared/core/config"
)

// The settings, which the Functions host reads as well.
const (
	ConnectionSetting = "SERVICEBUS"
	NamespaceSetting  = ConnectionSetting + "__fullyQualifiedNamespace"
)

// SettingNames lists the settings that [ReadSettings] reads.
var SettingNames = []string{ConnectionSetting, NamespaceSetting, clientIDSetting}

const clientIDSetting = ConnectionSetting + "__clientId"

// Settings is the way to a namespace.
type Settings struct {
	// Either connectionString, or namespace and credential.
	connectionString string
	namespace        string
	credential       azcore.TokenCredential
}

// HasConnection reports whether a namespace is given, in either way.
func HasConnection(r *config.Reader) bool {
	return r.Has(ConnectionSetting, NamespaceSetting)
}

// ReadSettings reads the namespace. As in the host, a connection
// string wins over an identity.
func ReadSettings(r *config.Reader) Settings {
	var settings Settings
	switch {
	case r.Has(ConnectionSetting):
		settings.connectionString = readConnectionString(r)
	case r.Has(NamespaceSetting):
		settings.namespace = readNamespace(r)
		settings.credential = identity.Default(r.String(clientIDSetting, ""))
	default:
		r.Reject(ConnectionSetting, "is not set; set it to the namespace's connection string, or set "+NamespaceSetting+" for Entra identity")
	}
	return settings
}

// readConnectionString rebuilds the string, since the SDK refuses stray spaces.
func readConnectionString(r *config.Reader) string {
	fields, wellFormed := r.ConnectionString(ConnectionSetting)
	if !wellFormed {
		return ""
	}
	if fields.Get("EntityPath") != "" {
		r.Reject(ConnectionSetting, "is for one queue (it has an EntityPath); use a connection string of the namespace")
	}
	var parts []string
	for _, key := range []string{"Endpoint", "SharedAccessKeyName", "SharedAccessKey", "SharedAccessSignature"} {
		if value := fields.Get(key); value != "" {
			parts = append(parts, key+"="+value)
		}
	}
	if strings.EqualFold(fields.Get("UseDevelopmentEmulator"), "true") {
		parts = append(parts, "UseDevelopmentEmulator=true")
	}
	text := strings.Join(parts, ";")
	if _, err := azservicebus.NewClientFromConnectionString(text, nil); err != nil {
		r.Reject(ConnectionSetting, "must have the form Endpoint=sb://NAME.servicebus.windows.net/;SharedAccessKeyName=...;SharedAccessKey=...")
	}
	return text
}

// readNamespace also takes the endpoint as the portal shows it.
func readNamespace(r *config.Reader) string {
	text := strings.ToLower(r.String(NamespaceSetting, ""))
	if !strings.Contains(text, "://") {
		text = "sb://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.User != nil || !strings.Contains(address.Hostname(), ".") || strings.Trim(address.Path, "/") != "" {
		r.Reject(NamespaceSetting, "must be a host name such as NAME.servicebus.windows.net")
		return ""
	}
	return strings.TrimSuffix(address.Host, ":443")
}
