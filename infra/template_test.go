package infra

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type (
	object = map[string]any
	array  = []any
)

// template is the JSON that Bicep builds of a file or a module. Its strings in brackets are expressions.
type template struct {
	Definitions map[string]struct{ Properties object }
	Parameters  map[string]struct {
		DefaultValue  any
		AllowedValues array
		Nullable      bool
	}
	Functions []struct{ Members object }
	Variables object
	Resources map[string]declaration
	Outputs   map[string]struct {
		Value any
		Copy  loop
	}
}

type declaration struct {
	Type                                                  string
	Existing                                              bool
	Name, Scope, Condition, SubscriptionID, ResourceGroup any
	Copy                                                  loop
	Properties                                            any
}

type loop struct {
	Name         string
	Count, Input any
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func decode[T any](value any) (decoded T) {
	if err := json.Unmarshal([]byte(encode(value)), &decoded); err != nil {
		panic(err)
	}
	return decoded
}

// bicep runs a command on a file of a folder, after it adds the given files to it. It skips
// the test where Bicep cannot be installed, unless SEXTON_TEST_NO_SKIP is 1.
func bicep(t *testing.T, command, dir, file string, files map[string]string) (json.RawMessage, error) {
	t.Helper()
	skipIfShort(t)
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	stdout, err := exec.Command("./bicep.sh", command, filepath.Join(dir, file), "--no-restore", "--stdout").Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		const noInstaller = 127
		if err = fmt.Errorf("%w: %s", err, exit.Stderr); exit.ExitCode() == noInstaller && os.Getenv("SEXTON_TEST_NO_SKIP") != "1" {
			t.Skip(err)
		}
	}
	return stdout, err
}

// compile builds a copy of a file of this folder, in which each resource keeps its name from the source.
func compile(t *testing.T, command, file string) json.RawMessage {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(".")))
	output, err := bicep(t, command, dir, file, map[string]string{"bicepconfig.json": `{"experimentalFeaturesEnabled": {"symbolicNameCodegen": true}}`})
	require.NoError(t, err)
	return output
}

// builtFiles is what `bicep build-params` prints.
type builtFiles struct{ TemplateJSON, ParametersJSON string }

func (f builtFiles) parameters() object {
	values := object{}
	for name, parameter := range decode[struct{ Parameters map[string]object }](json.RawMessage(f.ParametersJSON)).Parameters {
		values[name] = parameter["value"]
	}
	return values
}

type build struct {
	template   template
	parameters object
}

var exampleBuild build

// built returns main.bicep with the parameters of the example file.
func built(t *testing.T) build {
	t.Helper()
	if exampleBuild.parameters == nil {
		files := decode[builtFiles](compile(t, "build-params", "main.example.bicepparam"))
		exampleBuild = build{decode[template](json.RawMessage(files.TemplateJSON)), planned(files.parameters())}
	}
	return exampleBuild
}

func example(t *testing.T) object {
	t.Helper()
	return built(t).parameters
}

// evaluate has Bicep work out a result of a template for each set of parameters.
// The error has a line for each set that fails, which names it as "case" and its index.
func evaluate(t *testing.T, main template, result func(*rewriter) code, sets []object) (array, error) {
	t.Helper()
	functions := newLibrary()
	wanted := functions.add(main, result)
	var deployments array
	declared, assigned := "", "using 'cases.bicep'\nimport { "+wanted+" } from 'functions.json'\n"
	for i, set := range sets {
		parameters := object{}
		for name, value := range set {
			require.Contains(t, main.Parameters, name)
			parameters[name] = object{"value": value}
		}
		deployments = append(deployments, object{"parameters": parameters, "group": appGroup, "name": "main"})
		declared += fmt.Sprintf("#disable-next-line no-unused-params\nparam case%d object\n", i)
		assigned += fmt.Sprintf("param case%[1]d = %[2]s(loadJsonContent('deployments.json', '[%[1]d]'))\n", i, wanted)
	}
	output, err := bicep(t, "build-params", t.TempDir(), "cases.bicepparam", map[string]string{
		"cases.bicep": declared, "cases.bicepparam": assigned, "deployments.json": encode(deployments),
		"functions.json": encode(object{
			"$schema":         "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
			"languageVersion": "2.0", "contentVersion": "1.0.0.0", "resources": object{},
			"functions": array{object{"namespace": "__bicep", "members": functions}},
		}),
	})
	if err != nil {
		return nil, err
	}
	results, values := decode[builtFiles](output).parameters(), array{}
	for i := range sets {
		values = append(values, results[fmt.Sprint("case", i)])
	}
	return values, nil
}

// deployment is what a template would send to Azure, and give back.
type deployment struct {
	Copies  []resourceCopy
	Outputs map[string]struct{ Value any }
}

// resourceCopy is a resource or a module in one turn of its loop.
type resourceCopy struct {
	Group string
	// WhenDeployed is nil if its condition leaves it out.
	WhenDeployed *struct {
		Type, Name, Scope string
		Properties        any
		// Runtime is empty unless it is a module.
		Runtime deployment
	}
}

type resource[P any] struct {
	Group, Name, Scope string
	Properties         P
}

func deployTemplate(t *testing.T, main template, sets ...object) []deployment {
	t.Helper()
	values, err := evaluate(t, main, (*rewriter).deployment, sets)
	require.NoError(t, err)
	all := decode[[]deployment](values)
	for _, one := range all {
		for _, module := range resourcesOf[any](one, moduleType) {
			require.LessOrEqual(t, len(module.Name), 64, "the name of a deployment")
		}
	}
	return all
}

// These two are by the JSON of the parameters.
var (
	waiting  = map[string]object{}
	deployed = map[string]deployment{}
)

// planned lets parameters share one run of Bicep, which takes seconds to start. Call it in a package's variable.
func planned(parameters object) object {
	waiting[encode(parameters)] = parameters
	return parameters
}

// deploy evaluates main.bicep with the given parameters.
func deploy(t *testing.T, parameters object) deployment {
	t.Helper()
	main := built(t).template
	if _, known := deployed[encode(parameters)]; !known {
		planned(parameters)
		sets := slices.Collect(maps.Values(waiting))
		clear(waiting)
		for i, result := range deployTemplate(t, main, sets...) {
			deployed[encode(sets[i])] = result
		}
	}
	return deployed[encode(parameters)]
}

// resourcesOf returns the resources of one type, those of modules included.
func resourcesOf[P any](app deployment, resourceType string) []resource[P] {
	var found []resource[P]
	for _, one := range app.Copies {
		if sent := one.WhenDeployed; sent != nil {
			if sent.Type == resourceType {
				found = append(found, resource[P]{one.Group, sent.Name, sent.Scope, decode[P](sent.Properties)})
			}
			found = append(found, resourcesOf[P](sent.Runtime, resourceType)...)
		}
	}
	return found
}

// only returns the properties of the one resource of a type.
func only[P any](t *testing.T, app deployment, resourceType string) P {
	t.Helper()
	found := resourcesOf[P](app, resourceType)
	require.Len(t, found, 1, resourceType)
	return found[0].Properties
}

// refusals returns why main.bicep's variable cannot be worked out for each set of parameters, or "".
func refusals(t *testing.T, variable string, sets []object) []string {
	t.Helper()
	_, err := evaluate(t, built(t).template, func(r *rewriter) code { return r.rewrite(object{variable: r.variable(variable)}) }, sets)
	require.Error(t, err)
	reasons := make([]string, len(sets))
	for i := range sets {
		reasons[i] = strings.Join(findAll(err.Error(), fmt.Sprintf(`"case%d"(.*)`, i)), "\n")
	}
	return reasons
}
