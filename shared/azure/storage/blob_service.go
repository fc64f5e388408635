package storage

import (
	"regexp"

	"sexton/shared/core/config"
)

// azureTableHost matches the Table endpoints of Azure's clouds, whose Blob endpoints differ only in that word.
var azureTableHost = regexp.MustCompile(`^([a-z0-9]+(?:\.z\d+)?)\.table\.(core\.windows\.net|core\.usgovcloudapi\.net|core\.chinacloudapi\.cn|storage\.azure\.net)$`)

// ReadBlobServiceOf returns the Blob service of the table account under prefix, and the setting that
// gives it. It is not known if the setting names a Table endpoint outside Azure and no Blob endpoint:
// a guess from the account's name would send the credential to a host that nobody chose.
func ReadBlobServiceOf(r *config.Reader, prefix string) (account Account, setting string, known bool) {
	account, setting = ReadAccount(r, prefix, Table), prefix+"_ACCOUNT_URI"
	if connection := prefix + "_CONNECTION_STRING"; r.Has(connection) {
		setting = connection
		if fields, _ := r.ConnectionString(setting); fields.Get("BlobEndpoint") != "" || fields.Get("TableEndpoint") == "" {
			return ReadAccount(r, prefix, Blob), setting, true
		}
	}
	if !azureTableHost.MatchString(account.Endpoint.Host) {
		return Account{}, setting, false
	}
	account.Endpoint.Host = azureTableHost.ReplaceAllString(account.Endpoint.Host, "$1.blob.$2")
	return account, setting, true
}
