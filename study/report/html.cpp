#include "study/report/html.hpp"

#include <fmt/core.h>

namespace verbatim::study::html {
namespace {

constexpr std::string_view kStyleSheet = R"(
body{font:15px/1.45 system-ui,sans-serif;color:#1b1f24;background:#fff;
  margin:0 auto;padding:16px 24px;max-width:1120px}
h1{font-size:22px;margin:8px 0;overflow-wrap:anywhere}
h2{font-size:17px;margin:24px 0 8px}
h3{font-size:15px;margin:16px 0 0;overflow-wrap:anywhere}
ul{margin:4px 0}
p,li{overflow-wrap:anywhere}
li{margin:4px 0}
.verdict{padding:10px 14px;border-left:5px solid #b42318;background:#fdf0ef;font-weight:600}
.verdict.pass{border-color:#1a7f37;background:#eef8f0}
.quiet,figcaption+p{color:#57606a}
.charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(440px,100%),1fr));gap:16px 32px}
figure{margin:0}
figure.wide{grid-column:1/-1}
figcaption{font-weight:600;margin:8px 0 4px}
svg{width:100%;height:auto;display:block}
svg text{font-size:12px;fill:#424a53}
.legend{font-size:13px;display:flex;flex-wrap:wrap;gap:2px 14px;overflow-wrap:anywhere}
.legend i{display:inline-block;width:12px;height:12px;margin-right:5px;vertical-align:-1px}
.scroll{overflow-x:auto}
table{border-collapse:collapse;margin:8px 0;font-variant-numeric:tabular-nums}
th,td{padding:3px 10px;border-bottom:1px solid #e1e4e8;text-align:left}
td:first-child{white-space:nowrap}
figure table{font-size:13px}
.right{text-align:right;white-space:nowrap}
pre{background:#f6f8fa;padding:10px;overflow-x:auto;font-size:13px}
details{margin:6px 0}
summary{cursor:pointer;font-weight:600;overflow-wrap:anywhere}
details details{margin-left:16px}
)";
constexpr std::string_view kBodyStart = "<main>\n";
constexpr std::string_view kBodyEnd = "</main>";

}  // namespace

std::string page(std::string_view title, const std::string& body_html) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,">
<title>{0}</title>
<style>{1}</style>
<h1>{0}</h1>
{2}{3}{4}
<p class="quiet">Simulated by Verbatim {5}.
The manual's page on validation says what its models have been compared with.</p>
</html>
)",
                     escape_markup(title), kStyleSheet, kBodyStart, body_html, kBodyEnd, VERBATIM_VERSION);
}

std::string_view body_of(std::string_view page_html) {
  const std::size_t start_tag = page_html.find(kBodyStart);
  const std::size_t end_tag = page_html.rfind(kBodyEnd);
  if (end_tag == std::string_view::npos || start_tag >= end_tag) return "";
  const std::size_t start = start_tag + kBodyStart.size();
  return page_html.substr(start, end_tag - start);
}

std::string element(std::string_view tag, std::string_view text, std::string_view css_class) {
  const std::string attribute = css_class.empty() ? "" : fmt::format(" class=\"{}\"", css_class);
  return fmt::format("<{0}{1}>{2}</{0}>\n", tag, attribute, escape_markup(text));
}

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::string text = "<div class=\"scroll\"><table>\n";
  for (const Row& row : rows) {
    const bool is_header = &row == &rows.front();
    text += "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column)
      text += element(is_header ? "th" : "td", row[column], alignment[column] == '>' ? "right" : "");
    text += "</tr>";
  }
  return text + "</table></div>\n";
}

std::string list(const std::vector<std::string>& items) {
  std::string text = "<ul>\n";
  for (const std::string& item : items) text += element("li", item);
  return text + "</ul>\n";
}

std::string figure(std::string_view title, const std::string& content_html, std::string_view css_class) {
  return fmt::format("<figure class=\"{}\">{}{}</figure>\n", css_class, element("figcaption", title),
                     content_html);
}

std::string details(std::string_view title, const std::string& content_html) {
  return fmt::format("<details>{}{}</details>\n", element("summary", title), content_html);
}

}  // namespace verbatim::study::html
