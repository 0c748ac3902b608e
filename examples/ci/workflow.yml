# Copy this to .github/workflows/evaluation.yml. docs/ci.md explains it.
name: Evaluation

on:
  pull_request:
    paths: [evals/**, prompts/**]

permissions: {}

concurrency:
  group: evaluation-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    # A pull request from a fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Install Abreast
        env:
          # Abreast's Git address, with a commit: https://HOST/PATH.git@COMMIT
          ABREAST_SOURCE: ${{ vars.ABREAST_SOURCE }}
        run: pip install "git+${ABREAST_SOURCE:?Set the repository variable ABREAST_SOURCE}"
      - name: Compare with the baseline
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          mkdir -p results
          abreast run evals/experiment.yaml --baseline evals/baseline.json --fail-on-regression \
            --out results/comment.md --out results/report.html \
            --out results/junit.xml --out results/results.json
      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('results/comment.md') != '' }}
        run: cat results/comment.md >> "$GITHUB_STEP_SUMMARY"
      - id: upload
        uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && hashFiles('results/comment.md') != '' }}
        with:
          name: evaluation
          path: results
    outputs:
      artifact-id: ${{ steps.upload.outputs.artifact-id }}

  # Only this job may write, and it runs none of the pull request's code.
  comment:
    needs: gate
    if: ${{ !cancelled() && needs.gate.outputs.artifact-id != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: evaluation
      - name: Post or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: gh pr comment "$PULL_REQUEST" --body-file comment.md --edit-last --create-if-none
