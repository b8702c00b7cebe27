package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

// kubernetesObject has the fields that the test reads, of any kind of object.
type kubernetesObject struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Replicas                 int
		ServiceName              string `yaml:"serviceName"`
		PodManagementPolicy      string `yaml:"podManagementPolicy"`
		ClusterIP                string `yaml:"clusterIP"`
		PublishNotReadyAddresses bool   `yaml:"publishNotReadyAddresses"`
		MaxUnavailable           int    `yaml:"maxUnavailable"`
		Template                 struct {
			Spec struct {
				Containers     []container
				InitContainers []container `yaml:"initContainers"`
			}
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name      string
		ValueFrom struct {
			SecretKeyRef struct{ Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
}

// parseManifest returns the objects by kind and name.
func parseManifest(t *testing.T, text string) map[string]kubernetesObject {
	objects := map[string]kubernetesObject{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var object kubernetesObject
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects[object.Kind+"/"+object.Metadata.Name] = object
	}
}

func freeAddress(t *testing.T) string {
	port, err := launch.FreePort()
	require.NoError(t, err)
	return net.JoinHostPort("127.0.0.1", port)
}

// The containers run as processes, with loopback addresses in place of the cluster's.
func TestTheKubernetesExampleFormsAGroup(t *testing.T) {
	file, err := os.ReadFile("../../packaging/kubernetes.yaml")
	require.NoError(t, err)
	objects := parseManifest(t, string(file))
	voters := objects["StatefulSet/weir"].Spec
	headless := objects["Service/"+voters.ServiceName].Spec
	assert.Equal(t, "Parallel", voters.PodManagementPolicy)
	assert.Equal(t, "None", headless.ClusterIP)
	assert.True(t, headless.PublishNotReadyAddresses)
	assert.Equal(t, 1, objects["PodDisruptionBudget/weir"].Spec.MaxUnavailable)

	var addresses, renames, readinessURLs []string
	for i := range voters.Replicas {
		addresses = append(addresses, freeAddress(t))
		renames = append(renames, fmt.Sprintf("weir-%d.%s:6391", i, voters.ServiceName), addresses[i])
	}
	start := func(c container, pod, address string) *launch.Server {
		for _, variable := range c.Env {
			if key := variable.ValueFrom.SecretKeyRef.Key; key != "" {
				require.Contains(t, string(file), "--from-literal="+key+"=")
				t.Setenv(variable.Name, "the value of "+key)
			}
		}
		metrics := freeAddress(t)
		readinessURLs = append(readinessURLs, "http://"+metrics+"/readyz")
		local := strings.NewReplacer(slices.Concat(renames, []string{"$(POD_IP):6391", address, "=:6391", "=" + address, "=:9390", "=" + metrics})...)
		line := local.Replace(strings.ReplaceAll(strings.Join(c.Args, " "), "$(POD_NAME)", pod))
		require.Regexp(t, `^serve( --[a-z-]+(=(,?127\.0\.0\.1(:\d+)?)+)?)+$`, line)
		return testserver.Weir(t, strings.Fields(line)[1:]...)
	}
	sidecar := start(objects["Deployment/shop"].Spec.Template.Spec.InitContainers[0], "shop", freeAddress(t))
	pods := map[string]*launch.Server{}
	for i, address := range addresses {
		name := fmt.Sprint("weir-", i)
		pods[name] = start(voters.Template.Spec.Containers[0], name, address)
	}
	awaitReadiness := func(status int) {
		for _, url := range readinessURLs {
			require.Eventually(t, func() bool {
				response, err := http.Get(url)
				return err == nil && response.Body.Close() == nil && response.StatusCode == status
			}, time.Minute, 10*time.Millisecond)
		}
	}
	awaitReadiness(http.StatusServiceUnavailable)

	step := regexp.MustCompile(`kubectl exec (\S+) -- weir (.*)`).FindStringSubmatch(string(file))
	founder := pods[step[1]]
	transcript.Dial(t, founder.Addr).Expect("WEIR.GROUP INIT", `-"NOAUTH"...`)
	for _, pod := range pods {
		require.Eventually(t, func() bool { return strings.Contains(pod.Log(), "msg=loaded") }, time.Minute, 10*time.Millisecond)
	}
	mustOperate(t, append(strings.Fields(step[2]), "--url", founder.URL)...)
	awaitReadiness(http.StatusOK)
	transcript.Dial(t, sidecar.Addr).Expect("BF.ADD k x", ":1")

	pods["weir-2"].Kill()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, err := operate(t, "group", "status", "--url", founder.URL)
		assert.EqualError(collect, err, "not every voter is current: "+addresses[2]+" is unreachable")
	}, time.Minute, 10*time.Millisecond)
}
