package cli

import (
	"errors"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trainyard-dev/trainyard/internal/convert"
	"github.com/trainyard-dev/trainyard/internal/manifest"
)

func (a *app) convertCommand() *cobra.Command {
	var input files
	var output format
	cmd := &cobra.Command{
		Use:   "convert -f FILE...",
		Short: "Rewrite other operators' manifests as Trainyard's",
		Long: "Print Trainyard's manifests for Kubeflow Trainer's jobs and runtimes, for PyTorchJob, TFJob, MPIJob, XGBoostJob,\n" +
			"JAXJob and PaddleJob, also inside an AppWrapper, for AITrainingJob, and for PaddlePaddle's TrainingJob.\n" +
			"Other documents are passed through. A job that would not behave as it did is refused, with the field and the\n" +
			"remedy. Smaller differences are warnings on standard error.",
		Example: a.examples("convert -f pytorchjob.yaml > trainjob.yaml", "convert -f old/ | kubectl apply -f -"),
		RunE: func(_ *cobra.Command, args []string) error {
			documents, unreadable := a.read(input, args)
			converted, warnings, unconvertible := convert.Convert(documents)
			for _, warning := range warnings {
				a.warn("%s", warning)
			}
			objects := make([]*unstructured.Unstructured, len(converted))
			results := make([]*manifest.Document, len(converted))
			for i, document := range converted {
				objects[i] = &document.Unstructured
				// A message that can't be traced to the source has the path of the result.
				results[i] = &manifest.Document{Unstructured: document.Unstructured, File: document.File + ", converted", Origin: document.Origin}
			}
			refused := errors.Join(unreadable, unconvertible)
			_, invalid := a.check(results, lo.Ternary(refused == nil, converting, convertingTheRest))
			if err := errors.Join(refused, invalid); err != nil {
				return err
			}
			return a.print(objects, output)
		},
	}
	input.addFlags(cmd)
	output.addFlag(cmd)
	return cmd
}
